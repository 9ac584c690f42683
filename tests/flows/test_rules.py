"""Rules last: through runs without flags, rollbacks, config files and pins."""

from pathlib import Path

import pytest

from tests.services import rows, served, weights, write_part
from tidegraph.tasks.promotion import promote
from tidegraph.tasks.setup import configure

pytestmark = pytest.mark.usefixtures("team_prefect")
SEEN = "SELECT count(*) FROM recommendations SEMI JOIN events USING (source, target)"


def listed(workspace):
    return {target for (target,) in rows(workspace, "SELECT target FROM recommendations")}


def test_rules_last_until_they_are_cleared_and_a_rollback_brings_them_back(workspace, cli, tmp_path):
    place = ["--workspace", workspace.path, "--json"]
    first, second, third = sorted(listed(workspace))[:3]
    rules = [f"--where=item <> '{first}'", f"--where=item <> '{second}'", "--set=allow_seen=false"]
    ruled = cli("run", *rules, "--set=clustering=false", *place)
    assert ruled["trained"] and ruled["scored"]["weights"] == "backtest"  # a new task
    assert "allow_seen: default -> false" in ruled["changes"]
    kept = weights(workspace)

    assert cli("run", write_part(tmp_path / "1.csv", 1), *place)["changes"] == []
    assert not {first, second} & listed(workspace) and rows(workspace, SEEN) == [(0,)]

    Path("block.txt").write_text(third)
    Path("tidegraph.toml").write_text('epochs = 1\nsample = 60\nclustering = false\nblock = "block.txt"')
    cleared = cli("run", *place)
    assert cleared["trained"] and any(change.endswith("-> none") for change in cleared["changes"])
    assert {first, second} & listed(workspace) and third not in listed(workspace)

    def is_rolled_back():
        return not {first, second, third} & listed(workspace) and rows(workspace, SEEN) == [(0,)]

    cli("promote", ruled["champion"], *place)
    assert is_rolled_back() and weights(workspace) == kept
    assert not cli("run", *place)["trained"] and is_rolled_back()  # the config file is unchanged
    assert cli("status", *place)["rules"]["block"] == str(tmp_path / "block.txt")

    Path("block.txt").unlink()
    cli("promote", 1, *place)
    assert third not in listed(workspace) and served(workspace).settings.where is None


def test_a_pin_holds_whatever_changes_but_filters_apply(workspace, night, capsys):
    first, blocked = weights(workspace), min(listed(workspace))
    promote(workspace, 1, pin=True)
    result = night(1, model="tgn", horizon="3d", block=[blocked], retrain_after=0)
    assert not result["trained"] and weights(workspace) == first and blocked not in listed(workspace)
    assert (
        "pinned: epochs: 1 -> default; horizon: default -> 3d; model: ranker -> tgn"
        in capsys.readouterr().err
    )
    promote(workspace, 1)
    flags = {"model": "tgn", "horizon": "3d", "block": [blocked]}
    assert configure.fn(workspace, [], flags, None).settings.model.horizon == "3d"  # once the pin is lifted


def test_an_inferred_horizon_is_kept_as_the_log_grows(workspace, cli, tmp_path):
    horizon = served(workspace).horizon
    (tmp_path / "summer.csv").write_text("user,item,time\nuser-1,item-1,2024-07-01 12:00:00\n")
    result = cli(
        "run",
        "summer.csv",
        "--set=keep_outliers=true",
        "--set=clustering=false",
        "--json",
        "--workspace",
        workspace.path,
    )
    assert (result["added"], result["trained"], served(workspace).horizon) == (1, True, horizon)


def test_a_rollback_restores_how_the_log_is_read(workspace, first_run, cli):
    cli("ingest", first_run.log, "--graph=directed", "--workspace", workspace.path)
    promote(workspace, 1)
    assert workspace.store.mapping().graph == "bipartite"

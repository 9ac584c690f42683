from pathlib import Path

import pytest

from tests.services import contents
from tidegraph.storage.registry import Registry
from tidegraph.storage.tracking import Tracker


def test_the_best_on_validation_is_registered_and_a_failure_loses_nothing(workspace, team_prefect, cli):
    published = contents(workspace.releases)
    place = ["--workspace", workspace.path, "--json"]
    grid = "--grid=learning_rate=1e-12,1e30,0.003"
    result = cli(
        "compare",
        "--models=tgn",
        grid,
        "--set=epochs=2",
        "--set=sample=60",
        "--set=pair_history=false",
        *place,
    )

    untrained, diverged, trained = result["trials"]
    assert "diverged" in diverged["error"]
    best = max(untrained, trained, key=lambda trial: trial["validation"])
    assert untrained["validation"] != trained["validation"] and result["winner"] == best["label"]
    assert best["seconds"] > 0 and best["peak_mb"] > 0
    assert all(trial["label"] in Path(result["report"]).read_text("utf-8") for trial in result["trials"])

    registry = Registry(Tracker(workspace))
    nested = [registry.client.get_run(trial["run_id"]) for trial in result["trials"]]
    assert {run.data.tags["mlflow.parentRunId"] for run in nested} == {result["run_id"]}
    assert [run.info.status for run in nested] == ["FINISHED", "FAILED", "FINISHED"]
    assert registry.aliases() == {"champion": 1, "winner": result["version"]}
    assert contents(workspace.releases) == published

    assert cli("promote", result["version"], *place)["weights_of"] == result["version"]
    assert cli("sql", "SELECT count(*) > 0 AS kept FROM clusters", *place) == {"rows": [{"kept": True}]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--models=tgn,tng"], "Unknown model 'tng'"),
        (["--grid=horizon=1d,2d"], "Unknown grid setting 'horizon'"),
        (["--grid=epochs=1,many"], "epochs='many'"),
        (["--by=luck"], "Unknown measure"),
        (["--set=validation=0"], "chosen on validation"),
    ],
)
def test_a_bad_plan_is_refused_before_any_training(
    cli, first_run, team_prefect, tmp_path, arguments, message
):
    assert message in cli("compare", first_run.log, *arguments, code=2)
    assert not list(tmp_path.iterdir())

"""A bad feed is stored, but never published unasked."""

import pandas as pd
import pytest

from tests.services import FIRST_EVENTS, LATER_EVENTS, contents, rows, write_part

pytestmark = pytest.mark.usefixtures("team_prefect")
SPOILS = {
    "shuffled": lambda ids: ids.sample(frac=1, random_state=0).to_numpy(),
    "re-keyed": lambda ids: "new-" + ids,
}


def spoiled_export(first_run, path, spoil):
    log = pd.read_csv(first_run.log, dtype=str)
    log.assign(user=SPOILS[spoil](log["user"])).to_csv(path, index=False)
    return path


def test_a_hold_lasts_until_every_held_ingest_is_undone(workspace, first_run, cli, tmp_path):
    place, before = ["--workspace", workspace.path], contents(workspace.releases)
    said = cli("run", spoiled_export(first_run, tmp_path / "full.csv", "shuffled"), *place, code=1)
    assert all(words in said for words in ("rewrite the past", "ingest --undo", "run --accept"))
    assert "is held" in cli("run", write_part(tmp_path / "1.csv", 1), *place, code=1)
    assert "is held" in cli("compare", "--models=ranker", *place, code=1)
    status = cli("status", *place, "--json")
    assert status["last_attempt"]["outcome"] == "held" and status["events"] > 2 * FIRST_EVENTS
    assert contents(workspace.releases) == before

    assert cli("ingest", "--undo", *place, "--json")["events"] == FIRST_EVENTS
    result = cli("run", "1.csv", "--set=clustering=false", *place, "--json")
    assert result["events"] == FIRST_EVENTS + LATER_EVENTS and not cli("status", *place, "--json")["held"]


def test_no_other_command_publishes_held_events_and_accept_does(workspace, first_run, cli, tmp_path):
    place = ["--workspace", workspace.path]

    def strangers():
        return rows(workspace, "SELECT count(*) FROM recommendations WHERE source LIKE 'new-%'")[0][0]

    cli("ingest", spoiled_export(first_run, tmp_path / "full.csv", "re-keyed"), *place)
    cli("forget", "007", *place)
    assert not strangers()
    cli("promote", 1, *place)
    assert not strangers() and workspace.store.held()
    assert "is held" in cli("run", "--set=top_k=3", "--set=clustering=false", *place, code=1)
    assert cli("run", "--accept", *place, "--json")["trained"] and strangers() and not workspace.store.held()
    assert rows(workspace, "SELECT max(rank) FROM recommendations") == [(3,)]  # as the held night asked

    cli("ingest", "--undo", *place)  # weights that learned from undone events do not stay
    assert cli("run", "--set=retrain_after=999d", *place, "--json")["trained"] and not strangers()


def test_neither_a_row_dated_ahead_nor_a_comparison_lets_other_ids_pass(workspace, cli, tmp_path):
    place = ["--workspace", workspace.path]
    (tmp_path / "ahead.csv").write_text("user,item,time\nuser-1,item-1,2024-04-01 00:00:00\n")
    cli("ingest", "ahead.csv", *place)
    workspace.store.accept()
    log = pd.read_csv(write_part(tmp_path / "1.csv", 1), dtype=str)
    log.assign(user="new-" + log["user"]).to_csv("1.csv", index=False)
    cli("compare", "1.csv", "--models=jodie", "--set=epochs=1", "--where=user NOT LIKE 'new-%'", *place)
    assert "new sources" in cli("run", *place, code=1)

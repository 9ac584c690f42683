"""What one `tidegraph run` with no servers leaves behind."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.services import FIRST_EVENTS, ODD_USERS, rows, served
from tidegraph.storage.tables import COLUMNS
from tidegraph.storage.tracking import connect


def test_prints_one_object_with_scores_beside_baselines(first_run):
    result = first_run.result
    assert (result["events"], result["added"], result["duplicates"], result["rejected"]) == (
        FIRST_EVENTS,
    ) * 2 + (0, 0)
    assert (result["version"], result["promoted"]) == (1, True)
    assert 0 < result["metrics"]["mrr"] <= 1
    assert all(0 < metrics["mrr"] <= 1 for metrics in result["baselines"].values())
    assert set(result["baselines"]) == {
        "seen_before",
        "latest_partner",
        "personal_frequency",
        "recent_popularity",
    }
    assert "for the rule" in result["reason"]
    assert result["run_id"] in Path(result["report"]).read_text("utf-8")


def test_leaves_no_process_no_noise_and_nothing_outside_the_workspace(first_run):
    assert first_run.left_behind == []
    assert "Traceback" not in first_run.said and "Warning" not in first_run.said
    assert {path.name for path in first_run.folder.iterdir()} == {"log.csv", "tidegraph-workspace"}
    assert not first_run.workspace.scratch.exists()


def test_prefect_has_a_record_of_each_step(first_run):
    with closing(sqlite3.connect(first_run.workspace.prefect / "prefect.db")) as db:
        tasks = {
            name.rpartition("-")[0]: state
            for name, state in db.execute("SELECT name, state_type FROM task_run")
        }
        assert db.execute("SELECT state_type FROM flow_run").fetchall() == [("COMPLETED",)]
    assert {
        "ingest",
        "validate",
        "prepare",
        "backtest",
        "fit_on_all_events",
        "register",
        "report",
        "check_feed",
    } <= set(tasks)
    assert set(tasks.values()) == {"COMPLETED"}


def test_the_published_weights_learned_from_all_events_and_the_scored_ones_did_not(first_run):
    scored = first_run.result["scored"]
    assert served(first_run.workspace).schema.trained_until == first_run.workspace.store.newest()
    assert scored["weights"] == "backtest" and scored["trained_until"] < scored["first"] < scored["last"]


def test_mlflow_has_the_settings_the_curves_and_the_champion(first_run):
    client, result = connect(first_run.workspace), first_run.result
    run = client.get_run(result["run_id"])
    assert run.info.status == "FINISHED"
    assert (run.data.params["epochs"], run.data.params["source"]) == ("1", "user")
    assert run.data.metrics["mrr"] == pytest.approx(result["metrics"]["mrr"])
    assert len(client.get_metric_history(result["run_id"], "loss")) == 1
    champion = client.get_model_version_by_alias("tidegraph", "champion")
    assert (
        champion.tags["fingerprint"]
        == run.data.params["fingerprint"]
        == first_run.workspace.store.fingerprint()
    )
    pins = (first_run.workspace.published / "model" / "requirements.txt").read_text().split()
    assert all("==" in pin for pin in pins) and any(pin.startswith("torch==") for pin in pins)


@pytest.mark.parametrize("name", sorted(COLUMNS.keys() - {"lists"}))
def test_each_table_says_where_it_comes_from(first_run, name):
    stamps = rows(
        first_run.workspace,
        "SELECT DISTINCT run_id, version, as_of = (SELECT max(time) FROM events) FROM read_parquet(?)",
        str(first_run.workspace.published / f"{name}.parquet"),
    )
    assert stamps == [(first_run.result["run_id"], 1, True)]


def test_the_registered_model_gives_the_published_lists_in_a_fresh_process(first_run):
    script = """
import json, sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/tidegraph@champion")
print(json.dumps(model.predict(pandas.DataFrame({"source": sys.argv[2:]}), {"k": 3}).target.tolist()))
"""
    uri = connect(first_run.workspace).tracking_uri
    printed = subprocess.check_output([sys.executable, "-c", script, uri, *ODD_USERS])
    query = "SELECT target FROM recommendations WHERE source = ? AND rank <= 3 ORDER BY rank"
    published = [target for user in ODD_USERS for (target,) in rows(first_run.workspace, query, user)]
    assert json.loads(printed) == published and len(published) == 12

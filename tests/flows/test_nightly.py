"""Later runs, against a real Prefect server."""

import errno
import json
import os
import shutil
import socket
from pathlib import Path

import httpx
import pytest

from tests.services import LATER_EVENTS, QUICK, RealServer, contents, rows, served, weights, write_part
from tidegraph import InputError, flows
from tidegraph.flows.base import wait_for_records
from tidegraph.pipelines.evaluation.gate import Comparison
from tidegraph.pipelines.prepare import prepare
from tidegraph.storage.attempts import last_attempt
from tidegraph.storage.errors import OperationError, SilentFeedError
from tidegraph.storage.registry import Registry
from tidegraph.storage.releases import current_release
from tidegraph.storage.remembered import recall
from tidegraph.storage.tracking import Tracker
from tidegraph.tasks import data, prepared, release, tracking, training
from tidegraph.tasks.promotion import promote

pytestmark = pytest.mark.usefixtures("team_prefect")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for step in (data.ingest, tracking.open_tracking, release.publish):
        monkeypatch.setattr(step, "retry_delay_seconds", 0)


def aliases(workspace):
    return Registry(Tracker(workspace)).aliases()


def page(result):
    return " ".join(Path(result["report"]).read_text("utf-8").split())


def test_nothing_new_publishes_nothing(workspace, first_run):
    before = contents(workspace.releases)
    result = flows.run(first_run.log, workspace.path)
    assert (result["added"], result["trained"], result["promoted"], result["version"]) == (0, False, False, 1)
    assert result["metrics"] == first_run.result["metrics"] and contents(workspace.releases) == before


def test_the_weights_stay_until_a_training_is_due(workspace, first_run, night, tmp_path, monkeypatch):
    first, whole, read = weights(workspace), Path(write_part(tmp_path / "whole.csv", 1)), []
    monkeypatch.setattr(prepared, "prepare", lambda *given: read.append(1) or prepare(*given))
    (few := tmp_path / "few.csv").write_text("\n".join(whole.read_text().splitlines()[:4]))
    dated = flows.run(few, workspace.path, clustering=False, keep=1)
    assert (dated["trained"], dated["promoted"], dated["champion"], dated["weights_of"]) == (
        False,
        False,
        2,
        1,
    )
    assert (dated["metrics"], dated["scored"]) == (first_run.result["metrics"], first_run.result["scored"])
    assert "These scores date from" in page(dated) and len(read) == 1

    fresh = night(1, retrain_after="50%")
    assert (fresh["trained"], fresh["scored"]["version"], weights(workspace)) == (False, 1, first)
    assert fresh["scored"]["first"] > fresh["scored"]["trained_until"] == first_run.result["scored"]["last"]
    assert "the weights of version 1" in page(fresh) and fresh["monitoring"]["live_ndcg_at_10"] > 0
    assert rows(workspace, "SELECT DISTINCT as_of = (SELECT max(time) FROM events) FROM recommendations") == [
        (True,)
    ]
    assert set(Registry(Tracker(workspace)).versions()) == {1, 3}  # no refresh pushes out a training

    due = night(1, retrain_after=None, warm_start=True)
    assert (due["trained"], due["promoted"], due["weights_of"], due["scored"]["version"]) == (
        True,
        True,
        4,
        1,
    )
    assert served(workspace).schema.trained_until == workspace.store.newest() and weights(workspace) != first
    assert Tracker(workspace).client.get_run(due["run_id"]).data.params["warm_started"] == "True"
    assert rows(workspace, "SELECT trained FROM runs") == [(True,), (False,), (False,), (True,)]


def test_a_losing_recipe_is_recorded_and_not_tried_again_at_once(workspace, first_run, night, capsys):
    original = contents(first_run.workspace.mlflow)
    useless = {"model": "tgn", "pair_history": False, "epochs": 1, "learning_rate": 1e-12, "margin": 0.1}
    result = night(1, **useless, clustering=True)
    assert (result["added"], result["promoted"], result["version"], result["champion"]) == (
        LATER_EVENTS,
        False,
        2,
        3,
    )
    assert aliases(workspace) == {"champion": 3, "challenger": 2}
    assert (served(workspace).name, served(workspace).schema.trained_until) == (
        "ranker",
        workspace.store.newest(),
    )
    scores = "SELECT scorer, value FROM metrics WHERE run_id = ? AND metric = 'ndcg_at_10'"
    scores = dict(rows(workspace, scores, result["run_id"]))
    assert scores["champion"] > scores["model"] == result["metrics"]["ndcg_at_10"]
    assert "Not promoted" in page(result) and "cluster_churn" in result["monitoring"]
    assert contents(first_run.workspace.mlflow) == original  # a copied workspace leaves its original alone

    assert not night(1, **useless, clustering=True)["published"]
    assert "tries it again once the log reaches" in capsys.readouterr().err
    assert "model" not in recall(workspace, current_release(workspace)).settings
    assert promote(workspace, 2).champion == 2 and served(workspace).name == "tgn"
    assert current_release(workspace).training_clock.events == 0  # its fit on all events is due


def test_a_recipe_that_passes_is_fitted_and_an_undecided_one_is_not(workspace, night, monkeypatch):
    outcomes = iter(["undecided", "passed"])
    monkeypatch.setattr(
        training.gating, "compare", lambda *_: Comparison(next(outcomes), 50, 0.3, 0.3, (-1, 1))
    )
    assert not night(1, hidden=8)["promoted"] and served(workspace).settings.hidden == 64
    assert night(2, hidden=8)["promoted"] and served(workspace).settings.hidden == 8
    assert "challenger" not in aliases(workspace)


def test_a_fit_that_went_wrong_is_not_published(workspace, night, monkeypatch):
    before = contents(workspace.releases)
    monkeypatch.setattr(training, "fault_of", lambda *_: "its scores are not finite")
    with pytest.raises(OperationError, match=r"not finite\. The last release stays"):
        night(1)
    assert contents(workspace.releases) == before and last_attempt(workspace).outcome == "failed"


def test_a_full_disk_leaves_the_last_release_and_the_next_run_resumes(workspace, night, monkeypatch, capsys):
    def disk_full(folder, *_):
        (folder / "recommendations.parquet").write_bytes(b"PAR1")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(workspace.releases)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("tidegraph.tasks.publishing.write_tables", disk_full)
        night(1, allow_seen=False)
    assert contents(workspace.releases) == before and aliases(workspace) == {"champion": 1}
    result = night(1)
    assert result["trained"] and "from its last finished epoch" in capsys.readouterr().err
    assert (
        aliases(workspace)["champion"] == result["champion"] and not served(workspace).eligibility.allow_seen
    )
    assert set(Registry(Tracker(workspace)).versions()) == {1, result["champion"]}


def test_a_passing_failure_is_retried_and_a_silent_feed_fails_the_run(workspace, first_run, monkeypatch):
    store, failures = type(workspace.store), [ConnectionResetError()]
    stage = store.stage

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return stage(*arguments)

    monkeypatch.setattr(store, "stage", flaky)
    with pytest.raises(SilentFeedError, match="max_silence=2d"):
        flows.run(first_run.log, workspace.path, QUICK, max_silence="2d")
    assert not failures


def test_bad_input_leaves_no_workspace_and_no_credentials(tmp_path, team_prefect, capsys):
    with pytest.raises(InputError) as raised:
        flows.run("memory://reader:hunter2@bucket/log.csv?token=hunter2", tmp_path / "new" / "workspace")
    assert not (tmp_path / "new").exists()
    wait_for_records()
    records = [
        httpx.post(f"{team_prefect}/{kind}/filter").json() for kind in ("flow_runs", "task_runs", "logs")
    ]
    assert "bucket/log.csv" in json.dumps(records)
    assert any(run["state_type"] == "FAILED" and "bucket" in str(run["parameters"]) for run in records[0])
    assert "hunter2" not in f"{raised.value}{capsys.readouterr()}{json.dumps(records)}"


def test_a_teams_mlflow_server_down_and_then_up(workspace, first_run, night, tmp_path, monkeypatch, cli):
    database = Path(shutil.copy(workspace.mlflow / "mlflow.db", tmp_path / "team.db"))
    options = [
        f"--backend-store-uri=sqlite:///{database}",
        f"--artifacts-destination={tmp_path}/team",
        "--workers=1",
    ]
    with RealServer(
        ["mlflow", "server", *options], {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    ) as server:
        before = contents(workspace.releases)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        with socket.socket() as reserved:
            reserved.bind(("127.0.0.1", 0))
            monkeypatch.setenv(
                "MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{reserved.getsockname()[1]}"
            )
            with pytest.raises(OperationError, match="Cannot use the MLflow server") as raised:
                night(1)
        assert "hunter2" not in str(raised.value) and contents(workspace.releases) == before

        server.wait()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        result = night(1, name="shop")
        assert aliases(workspace)["champion"] == result["champion"]
        assert list((tmp_path / "team").rglob("MLmodel"))
        rebuilt = cli("report", result["run_id"], "--json")  # from a folder with no workspace
        assert Path(rebuilt["report"]).read_bytes() == Path(result["report"]).read_bytes()
        assert promote(workspace, result["version"]).champion == result["version"]


def test_a_refresh_keeps_the_clusters_and_shares_files(workspace, tmp_path, monkeypatch):
    def refresh(day, user, **settings):
        (log := tmp_path / f"{user}.csv").write_text(f"user,item,time\n{user},item-1,{day}\n")
        assert not flows.run(log, workspace.path, **settings)["trained"]
        return dict(rows(workspace, "SELECT node, cluster FROM clusters"))

    monkeypatch.setattr("tidegraph.storage.artifacts.LEAST_SHARED", 0)
    before = dict(rows(workspace, "SELECT node, cluster FROM clusters"))
    [(day,)] = rows(workspace, "SELECT strftime(max(time), '%Y-%m-%d %H:%M:%S') FROM events")
    with monkeypatch.context() as patch:
        patch.setattr("tidegraph.tasks.watching.cluster_prepared", None)
        after = refresh(day, "newcomer")
    assert after.pop("newcomer") in before.values() and after == before
    first, second = workspace.mlflow.glob("artifacts/*/artifacts/model/**/weights.safetensors")
    assert first.samefile(second) and not first.samefile(current_release(workspace).saved_model / first.name)
    assert len(set(refresh(day, "another", clusters=2).values())) == 2

"""Later runs, against a real Prefect server."""

import errno
import json
import os
import shutil
import socket
from pathlib import Path

import httpx
import pytest
from safetensors.torch import load_file

from tests.services import LATER_EVENTS, QUICK, RealServer, contents, rows, write_part
from tidegraph import InputError, flows
from tidegraph.flows.base import wait_for_records
from tidegraph.pipelines.evaluation.gate import Comparison
from tidegraph.storage.errors import OperationError, SilentFeedError
from tidegraph.storage.registry import Registry
from tidegraph.storage.releases import current_release
from tidegraph.storage.tracking import Tracker
from tidegraph.tasks import data, gate, manual, release

pytestmark = pytest.mark.usefixtures("team_prefect")
LEAN = QUICK | {"clustering": False}


@pytest.fixture
def night(workspace, tmp_path):
    return lambda part, **settings: flows.run(
        write_part(tmp_path / f"{part}.csv", part), workspace.path, **LEAN | settings
    )


@pytest.fixture
def outcomes(monkeypatch):
    """Decide the gate's next comparisons by hand; tests/pipelines/promotion covers how it finds them."""
    planned = []
    monkeypatch.setattr(
        gate, "compare_with_champion", lambda *_: Comparison(planned.pop(0), 50, 0.3, 0.3, (-1, 1))
    )
    return planned


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for step in (data.ingest, data.open_tracking, release.publish):
        monkeypatch.setattr(step, "retry_delay_seconds", 0)


def weights(workspace):
    tensors = load_file(next(workspace.published.resolve().rglob("weights.safetensors")))
    return {name: tensor.tolist() for name, tensor in tensors.items()}


def aliases(workspace):
    return Registry(Tracker(workspace)).aliases()


def test_nothing_new_trains_nothing(workspace, first_run):
    before = contents(workspace.releases)
    result = flows.run(first_run.log, workspace.path, QUICK)
    assert (result["added"], result["trained"], result["promoted"], result["version"]) == (0, False, False, 1)
    assert contents(workspace.releases) == before


def test_a_broken_candidate_loses_and_the_champion_sees_the_new_events(workspace, first_run, night):
    first, original = weights(workspace), contents(first_run.workspace.mlflow)
    blocked = rows(workspace, "SELECT mode(target) FROM recommendations")[0][0]
    result = night(1, model="tgn", learning_rate=1e-12, block=[blocked], clustering=True)
    assert (result["added"], result["promoted"], result["version"], result["champion"]) == (
        LATER_EVENTS,
        False,
        2,
        3,
    )
    assert aliases(workspace) == {"champion": 3, "challenger": 2}
    assert weights(workspace) == first
    assert rows(
        workspace, "SELECT DISTINCT version, as_of = (SELECT max(time) FROM events) FROM recommendations"
    ) == [(3, True)]
    assert not rows(workspace, "FROM recommendations WHERE target = ?", blocked)
    assert "Not promoted" in Path(result["report"]).read_text("utf-8")
    assert result["monitoring"]["live_ndcg_at_10"] > 0 and "cluster_churn" in result["monitoring"]
    assert contents(first_run.workspace.mlflow) == original  # a copied workspace leaves its original alone


def test_a_waiting_challenger_is_promoted_once_the_evidence_is_there(workspace, night, outcomes):
    outcomes += ["undecided", "undecided", "undecided", "undecided", "passed"]
    waiting = night(1)["version"]
    night(2)
    assert (current_release(workspace).waiting, current_release(workspace).latest.weights_of) == (waiting, 1)
    result = night(3, keep=1)
    assert not result["promoted"] and f"version {waiting}, becomes champion" in result["reason"]
    published = current_release(workspace)
    assert (published.latest.weights_of, published.waiting) == (waiting, result["version"])

    assert set(Registry(Tracker(workspace)).versions()) == {result["version"], result["champion"]}
    kept = [
        *workspace.reports.iterdir(),
        *(path.parents[1] for path in workspace.mlflow.glob("artifacts/*/*/*")),
    ]
    assert {path.name for path in kept} == {result["run_id"]}
    assert rows(workspace, "SELECT count(*) FROM runs") == [(4,)]


def test_a_rollback_restores_the_weights_and_a_pin_holds_them(workspace, night, outcomes):
    outcomes += ["passed", "passed"]
    first = weights(workspace)
    assert night(1)["promoted"] and weights(workspace) != first
    entry = manual.promote(workspace, 1, pin=True)
    assert (entry.champion, entry.weights_of, aliases(workspace)) == (3, 1, {"champion": 3})
    assert weights(workspace) == first
    assert rows(workspace, "SELECT DISTINCT as_of = (SELECT max(time) FROM events) FROM recommendations") == [
        (True,)
    ]
    assert not night(1)["trained"]
    result = night(2)
    assert not result["promoted"] and "pinned" in result["reason"] and weights(workspace) == first
    assert manual.promote(workspace, result["version"]).champion == result["version"]


def test_a_full_disk_leaves_the_last_release_and_the_next_run_resumes(workspace, night, monkeypatch, capsys):
    def no_room(folder, *_):
        (folder / "recommendations.parquet").write_bytes(b"PAR1")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(workspace.releases)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("tidegraph.tasks.publishing.write_tables", no_room)
        night(1)
    assert contents(workspace.releases) == before and aliases(workspace) == {"champion": 1}
    result = night(1)
    assert result["trained"] and "from its last finished epoch" in capsys.readouterr().err
    assert aliases(workspace)["champion"] == result["champion"]
    assert set(Registry(Tracker(workspace)).versions()) == {1, result["version"], result["champion"]}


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
        assert manual.promote(workspace, result["version"]).champion == result["version"]

"""Schedules and signals, with the real command line."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.services import QUICK_FLAGS, Command, contents, eventually, rows, write_part
from tidegraph.flows.base import map_text
from tidegraph.flows.schedule import kept_secret
from tidegraph.tasks.settings import resolved


def test_a_schedule_fires_on_its_own_server_and_leaves_nothing_running(workspace, tmp_path):
    write_part(tmp_path / "next.csv", 1)
    arguments = [
        "schedule",
        "next.csv",
        "--every=5s",
        "--workspace",
        workspace.path,
        *QUICK_FLAGS,
        "--set=clustering=false",
    ]
    with Command(*arguments, cwd=tmp_path) as command:
        url = command.says(r"Prefect: (\S+)")[1]

        def states():
            return [
                run["state_type"]
                for run in httpx.post(f"{url}/api/flow_runs/filter", timeout=60).json()
                if run["deployment_id"]
            ]

        eventually(lambda: "COMPLETED" in states())
        assert states().count("RUNNING") <= 1 and "FAILED" not in states()
        command.process.terminate()
        command.process.wait(60)
        assert eventually(lambda: not command.family())
    assert rows(workspace, "SELECT count(*) FROM runs") == [(2,)]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_training_leaves_no_process_and_the_champion_whole(workspace, stop):
    before = contents(workspace.releases)
    endless = ["--set=epochs=100000", "--set=patience=100000"]
    with Command("run", "--workspace", workspace.path, *QUICK_FLAGS, *endless) as command:
        command.says("Training")
        eventually(lambda: list(workspace.checkpoints.glob("*.safetensors")))
        assert len(command.family()) > 1
        command.process.send_signal(stop)
        assert command.process.wait(60) in (128 + stop, -stop)
        assert command.family() == []
    assert "Traceback" not in "".join(command.said)
    assert contents(workspace.releases) == before


def test_a_deployment_gets_a_secret_by_way_of_the_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    logs = ["plain.csv", "s3://key:hunter2@bucket/a.csv", "s3://bucket/b.csv?token=hunter2"]
    stored = map_text(kept_secret, logs)
    assert "hunter2" not in str(stored) and [resolved(log) for log in stored] == logs


def test_prefect_yaml_deploys_to_a_work_pool(prefect_server, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "prefect.yaml", tmp_path)
    httpx.post(
        f"{prefect_server}/work_pools/", json={"name": "default", "type": "process"}, timeout=60
    ).raise_for_status()
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PREFECT_API_URL": prefect_server}, check=True)
    deployment = httpx.get(f"{prefect_server}/deployments/name/tidegraph-run/nightly", timeout=60).json()
    assert deployment["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
    assert set(deployment["parameter_openapi_schema"]["properties"]) == set(deployment["parameters"])

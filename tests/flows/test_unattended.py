"""Schedules and signals, with the real command line."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.services import Command, contents, eventually
from tidegraph.storage.attempts import last_attempt


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_training_leaves_no_process_and_the_champion_whole(workspace, stop):
    before = contents(workspace.releases)
    endless = ["--set=epochs=100000", "--set=patience=100000"]
    with Command("run", "--workspace", workspace.path, *endless) as command:
        command.says("Training")
        eventually(lambda: list(workspace.checkpoints.glob("*.safetensors")))
        assert len(command.family()) > 1
        command.process.send_signal(stop)
        assert command.process.wait(60) in (128 + stop, -stop)
        assert command.family() == []
    assert "Traceback" not in "".join(command.said)
    assert contents(workspace.releases) == before and last_attempt(workspace).outcome == "interrupted"


def test_prefect_yaml_deploys_to_a_work_pool(prefect_server, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "prefect.yaml", tmp_path)
    httpx.post(
        f"{prefect_server}/work_pools/", json={"name": "default", "type": "process"}, timeout=60
    ).raise_for_status()
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PREFECT_API_URL": prefect_server}, check=True)
    deployment = httpx.get(f"{prefect_server}/deployments/name/tidegraph-run/nightly", timeout=60).json()
    assert deployment["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
    assert set(deployment["parameter_openapi_schema"]["properties"]) > set(deployment["parameters"])

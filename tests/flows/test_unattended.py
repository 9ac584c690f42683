"""Schedules and signals, with the real command line."""

import signal

import httpx
import pytest

from tests.services import QUICK_FLAGS, Command, contents, eventually, rows, write_part


def test_a_schedule_fires_on_its_own_server_and_leaves_nothing_running(workspace, tmp_path):
    log = write_part(tmp_path / "next.csv", 1)
    arguments = [
        "schedule",
        log,
        "--every=5s",
        "--workspace",
        workspace.path,
        *QUICK_FLAGS,
        "--set=clustering=false",
    ]
    with Command(*arguments) as command:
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

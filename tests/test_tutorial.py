"""The tutorial's commands, in its order and from an empty folder."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
from prefect import get_client

from tests.services import Command, free_port

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
BRIEFLY = [
    "--set=epochs=1",
    "--set=queries=3000",
    "--set=encoder=none",
    "--set=sample=60",
    "--set=cluster_reruns=0",
]
STAYING_UP = {"ui": r"Dashboard +(\S+)", "schedule": "Waiting for the schedule"}


def outline(text):
    """Its words, without the figures and the layout, which vary with the machine and the terminal."""
    return re.findall(r"[A-Za-z_]{2,}", text)


def test_its_commands_run_and_print_what_it_shows(cli, team_prefect, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", team_prefect)
    printed, staying_up = "", {}
    with ExitStack() as stack:
        for kind, block in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
            if kind == "toml":
                Path("tidegraph.toml").write_text(block)
            elif kind == "text":
                has_scores = re.search(
                    r" 0\.\d", block
                )  # which a brief training changes, and the order with them
                assert set(outline(block.splitlines()[0] if has_scores else block)) <= set(outline(printed))
            else:
                printed = ""
                for program, *arguments in map(shlex.split, block.splitlines()):
                    if program == "cd":
                        monkeypatch.chdir(*arguments)
                    elif program != "tidegraph":
                        program = sys.executable if program == "python" else program
                        printed += subprocess.check_output([program, *arguments], text=True)
                    elif arguments[0] in STAYING_UP:
                        # So that `ui` starts no MLflow server, which its own test does. Nothing calls this address.
                        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
                        staying_up[arguments[0]] = stack.enter_context(Command(*arguments, "--port=0"))
                    else:
                        printed += cli(*arguments, *BRIEFLY * (arguments[0] == "run"), with_progress=True)

        said = {name: command.says(STAYING_UP[name]) for name, command in staying_up.items()}
        with get_client(sync_client=True) as prefect:
            [ours] = (
                each
                for each in prefect.read_deployments()
                if str(Path.cwd()) in each.parameters.get("workspace", "")
            )
            prefect.delete_deployment(ours.id)
        with httpx.Client(base_url=said["ui"][1], trust_env=False, timeout=60) as dashboard:
            assert "went well, but its data is stale" in dashboard.get("/").text
            assert "Classic whisk" in dashboard.get("/search?q=whisk").text
            assert "The list “discover”" in dashboard.get("/node?id=C1008").text
            assert len(set(re.findall(r"category: (\w+)", dashboard.get("/segments").text))) == 6
    assert ours.schedules[0].schedule.cron == "0 2 * * *"
    assert all(len(Path(name).read_text().splitlines()) > 50 for name in ("discover.csv", "piping-bag.csv"))

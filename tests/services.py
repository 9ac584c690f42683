"""Servers and a first run are slow to make, so the whole session shares one of each."""

import json
import os
import queue
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from uuid import uuid4

import psutil
import pytest
from filelock import FileLock
from pyarrow.csv import write_csv

from tidegraph.cli import main
from tidegraph.pipelines.example import example_log
from tidegraph.pipelines.recommending.saved import describe
from tidegraph.storage.releases import current_release
from tidegraph.storage.servers import Server, listen
from tidegraph.storage.workspace import Workspace

QUICK = {
    "epochs": 1,
    "queries": 400,
    "sample": 60,
    "clusters": 3,
    "cluster_reruns": 0,
    "cluster_settings": {"epochs": 1},
}
QUICK_FLAGS = [
    "--set=epochs=1",
    "--set=queries=400",
    "--set=sample=60",
    "--clusters=3",
    "--set=cluster_reruns=0",
    "--set=cluster_settings.epochs=1",
]
ODD_USERS = ("=1+1", "<script>alert(1)</script>", "'; DROP TABLE events; --", "007")
FIRST_EVENTS, LATER_EVENTS = 1200, 200
PATIENCE = 240  # seconds; only a test that is failing waits that long


def write_part(path, part):
    """Part 0 is the first log, and each later part the events that follow."""
    log = example_log(FIRST_EVENTS + 4 * LATER_EVENTS)
    users = list(dict.fromkeys(log["user"].to_pylist()))
    renamed = dict(zip(users, ODD_USERS, strict=False))
    log = log.set_column(0, "user", [[renamed.get(user, user) for user in log["user"].to_pylist()]])
    start = FIRST_EVENTS + (part - 1) * LATER_EVENTS if part else 0
    write_csv(log[start : FIRST_EVENTS + part * LATER_EVENTS], path)
    return str(path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rows(workspace, query, *parameters):
    with workspace.connect() as connection:
        return connection.execute(query, parameters).fetchall()


def served(workspace):
    return describe(current_release(workspace).saved_model)


def weights(workspace):
    return (current_release(workspace).saved_model / "weights.safetensors").read_bytes()


def eventually(check):
    deadline = time.monotonic() + PATIENCE
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def free_port():
    with listen() as listener:
        return listener.getsockname()[1]


class Command:
    """The real command line in a process of its own. A mark in its environment tells its descendants."""

    def __init__(self, *arguments, **options):
        self.mark, self.said, self._lines = uuid4().hex, [], queue.Queue()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tidegraph", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"TEST_MARK": self.mark},
            **options,
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _listen(self):
        for line in self.process.stderr:
            self.said.append(line)
            self._lines.put(line)
        self._lines.put(None)

    def says(self, pattern):
        while (line := self._lines.get(timeout=PATIENCE)) is not None:
            if found := re.search(pattern, line):
                return found
        raise AssertionError(f"It ended without saying {pattern}: {''.join(self.said)}")

    def family(self):
        processes = psutil.process_iter(["environ"])
        return [each for each in processes if (each.info["environ"] or {}).get("TEST_MARK") == self.mark]


class RealServer(Server):
    def __init__(self, command, settings=None):
        self.port = free_port()
        super().__init__([*command, "--host=127.0.0.1", f"--port={self.port}"], settings)
        self.start()


def pytest_configure(config):
    """Whoever runs the tests may have a team's servers set up, and Prefect reads that as soon as it is imported."""
    home = TemporaryDirectory(prefix="prefect-home-")
    config.add_cleanup(home.cleanup)
    os.environ["PREFECT_HOME"] = home.name
    for name in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    """`tidegraph run` as a new user types it: an empty folder, and no server."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "first run"
    # The process that comes second takes a spare, since files come and go while the first one reads.
    with FileLock(folder.with_suffix(".lock")):
        if (record := folder.with_suffix(".json")).exists():
            folder = folder.with_suffix(".spare")
        else:
            folder.mkdir(exist_ok=True)
            write_part(folder / "log.csv", 0)
            with Command("run", "log.csv", "--json", *QUICK_FLAGS, cwd=folder) as command:
                printed = command.process.stdout.read()
                assert command.process.wait() == 0, "".join(command.said)
                seen = {"said": "".join(command.said), "left_behind": list(map(str, command.family()))}
            shutil.copytree(folder, folder.with_suffix(".spare"), symlinks=True)
            record.write_text(json.dumps(seen | {"result": json.loads(printed)}))
    workspace, log = Workspace(folder / "tidegraph-workspace"), str(folder / "log.csv")
    return SimpleNamespace(folder=folder, log=log, workspace=workspace, **json.loads(record.read_text()))


@pytest.fixture
def workspace(first_run, tmp_path):
    """A copy of the first run's workspace, free to change."""
    return Workspace(shutil.copytree(first_run.workspace.path, tmp_path / "workspace", symlinks=True))


@pytest.fixture(scope="session")
def prefect_server(first_run, tmp_path_factory):
    """A real `prefect server start`, on a copy of a database that needs no migration."""
    home = shutil.copytree(first_run.workspace.prefect, tmp_path_factory.mktemp("team") / "prefect")
    settings = {"PREFECT_HOME": str(home), "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false"}
    with RealServer(["prefect", "server", "start", "--no-ui"], settings) as server:
        server.wait()
        yield f"{server.url}/api"


@pytest.fixture
def team_prefect(prefect_server):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from tidegraph.flows.base import wait_for_records

    with temporary_settings({PREFECT_API_URL: prefect_server}):
        yield prefect_server
        wait_for_records()


@pytest.fixture
def night(workspace, team_prefect, tmp_path):
    """A run on one of the later parts."""
    from tidegraph import flows

    def run(part, **settings):
        return flows.run(
            write_part(tmp_path / f"{part}.csv", part), workspace.path, **{"clustering": False} | settings
        )

    return run


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """The command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def call(*arguments, code=0, with_progress=False):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["tidegraph", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        if with_progress:
            return printed.err + printed.out
        return printed.err if code else json.loads(printed.out) if "--json" in arguments else printed.out

    return call

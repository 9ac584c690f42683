"""SIGKILL a run at random moments. The release must be whole each time, and a run left alone must succeed."""

import signal
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from tidegraph.storage.pyfunc import Package
from tidegraph.storage.registry import Registry
from tidegraph.storage.releases import require_release
from tidegraph.storage.tracking import Tracker
from tidegraph.storage.workspace import Workspace

from .commands import call, start, write_example
from .measure import print_table, timed

KILLS, KILLS_IN_A_ROW = 20, 4
FIRST_EVENTS, NIGHTLY_EVENTS = 1500, 100
QUICK = [
    "--set=epochs=2",
    "--set=sample=100",
    "--clusters=3",
    "--set=cluster_reruns=0",
    "--set=cluster_settings.epochs=1",
    "--set=keep=2",
]


def run(data: Path) -> None:
    with TemporaryDirectory() as folder:
        header = [
            "Killed after (s)",
            "Its last words",
            "Champion then",
            "Processes left",
            "Champion after the next run",
        ]
        print_table(header, _kills(Path(folder)))


def _kills(folder: Path) -> Iterator[list[Any]]:
    path, rng = folder / "workspace", np.random.default_rng(0)

    def night(number: int) -> list[Any]:
        rows = slice(FIRST_EVENTS + number * NIGHTLY_EVENTS)
        return [path, "run", write_example(folder / "log.csv", rows=rows), *QUICK]

    call(*night(0))
    seconds = timed(call, *night(1))[1]
    # One moment in each twentieth of a run, so that no part of it is left out by chance.
    for number, share in enumerate(rng.permutation((np.arange(KILLS) + rng.random(KILLS)) / KILLS), 2):
        with start(*night(number)) as process:
            time.sleep(share * seconds)
            family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            said = process.communicate()[1].strip().rpartition("\n")[2]
        champion = _whole_champion(Workspace(path))
        alive = psutil.wait_procs(family, timeout=5)[1]
        left = [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
        row = [
            f"{share * seconds:.1f}",
            said[:30] if process.returncode else "(it had ended)",
            champion,
            len(left),
        ]
        assert process.returncode in (0, -signal.SIGKILL), said
        if (number - 1) % KILLS_IN_A_ROW:
            yield [*row, ""]
            continue
        result, took = timed(call, *night(number))
        assert result["events"] == FIRST_EVENTS + number * NIGHTLY_EVENTS
        assert _whole_champion(Workspace(path)) == Registry(Tracker(Workspace(path))).aliases()["champion"]
        yield [*row, result["champion"]]
        seconds = took if result["trained"] else seconds


def _whole_champion(workspace: Workspace) -> int:
    """The version served, having checked that every table is its own and that the registry has it."""
    release = require_release(workspace)
    champion = release.latest.champion
    with workspace.connect() as db:
        for table in ("recommendations", "clusters", "embeddings"):
            assert db.sql(f"SELECT DISTINCT version FROM {table}").fetchall() == [(champion,)]
        assert db.sql("SELECT last(champion) FROM runs").fetchall() == [(champion,)]
        published = db.sql("SELECT target FROM recommendations").to_arrow_table()["target"]
    assert Package(release.package).recommender.recommend()["target"].to_pylist() == published.to_pylist()
    assert champion in Registry(Tracker(workspace)).versions()
    return champion

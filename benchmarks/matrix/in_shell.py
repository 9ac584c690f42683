"""Seconds for each command from a cold process, and milliseconds for each task over HTTP."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.commands import call, serving
from benchmarks.measure import timed
from tidegraph.storage.workspace import Workspace

from .in_python import SAMPLE
from .inputs import Log

SHORT_RUN = ("--set=epochs=1", f"--set=sample={SAMPLE}", "--set=clustering=false")
AUDIENCES = 5  # requests


def commands(log: Log, model: str, workspace: Path, whole: bool) -> dict[str, float]:
    """A `whole` run has the default settings. Another has one epoch, a small evaluation and no clusters."""
    options = [f"--graph={log.graph}", f"--model={model}", *(() if whole else SHORT_RUN)]
    row = dict(zip(("run", "Peak GB"), _watched(workspace, "run", log.first_night, *options), strict=True))
    before = _megabytes(Workspace(workspace).mlflow)
    row["Refresh"], row["Its peak GB"] = _watched(workspace, "run", log.next_night)
    row["Version MB"] = _megabytes(Workspace(workspace).published / "model")
    row["MB added to MLflow"] = _megabytes(Workspace(workspace).mlflow) - before
    source, target = log.asking[0], log.targets[0]
    asked = [
        ("recommend", f"--for={source}"),
        ("related", target),
        ("forecast", f"--for={source}"),
        ("audience", target),
        ("report",),
    ]
    for command in asked if whole else asked[:1]:
        row[command[0]] = timed(call, workspace, *command)[1]
    return row


def requests(log: Log, workspace: Path) -> dict[str, float]:
    """The seconds that `serve` takes to start, and 95th percentiles in milliseconds."""
    started, pairs = time.perf_counter(), list(zip(log.asking, log.targets, strict=True))
    of_sources = [{"source": source} for source, _ in pairs]
    of_targets = [{"target": target} for _, target in pairs]
    kinds = {
        "recommend": (of_sources, {}),
        "seen=never": (of_sources, {"seen": "never"}),
        "basket": (of_sources, {"basket": log.targets[:5]}),
        "score": ([{"source": source, "target": target} for source, target in pairs], {"task": "score"}),
        **{task: (of_sources, {"task": task}) for task in ("embed", "cluster", "forecast")},
        "related": (of_targets, {"task": "related"}),
        "audience": (of_targets[:AUDIENCES], {"task": "audience"}),
    }
    with serving(workspace) as url, httpx.Client(timeout=600) as client:
        row = {"Start, s": time.perf_counter() - started}
        for name, (records, params) in kinds.items():
            answers = [
                timed(client.post, url, json={"dataframe_records": [each], "params": params})
                for each in records
            ]
            for response, _ in answers:
                response.raise_for_status()
            row[name] = 1000 * float(np.quantile([seconds for _, seconds in answers], 0.95))
    return row


def _megabytes(folder: Path) -> float:
    """Hard links count once."""
    return sum({stat.st_ino: stat.st_size for stat in map(Path.stat, folder.rglob("*"))}.values()) / 1e6


def _watched(workspace: Path, *arguments: object) -> tuple[float, float]:
    """Seconds, and the most that the command and its Prefect server held together."""
    peak, family = 0, []
    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(timed, call, workspace, *arguments)
        for look in takewhile(lambda _: not command.done(), count()):
            with suppress(psutil.NoSuchProcess):
                if look % 20 == 0:  # listing processes costs enough to slow the command
                    family = [
                        each for each in psutil.Process().children(True) if "tidegraph" in str(each.cmdline())
                    ]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.1)
    return command.result()[1], peak / 1e9

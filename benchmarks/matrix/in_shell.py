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

from .in_python import SAMPLE
from .inputs import Log

SHORT_RUN = ("--set=epochs=1", f"--set=sample={SAMPLE}", "--set=clustering=false")


def commands(log: Log, model: str, workspace: Path, whole: bool) -> dict[str, float]:
    """A `whole` run has the default settings. Another has one epoch, a small evaluation and no clusters."""
    options = [f"--graph={log.graph}", f"--model={model}", *(() if whole else SHORT_RUN)]
    row = dict(zip(("run", "Peak GB"), _watched(workspace, "run", log.path, *options), strict=True))
    row["recommend --for"] = timed(call, workspace, "recommend", f"--for={log.asking[0]}")[1]
    if whole:
        row["report"] = timed(call, workspace, "report")[1]
        row["ingest"] = timed(call, workspace / "second", "ingest", log.path, options[0])[1]
    started = time.perf_counter()
    with serving(workspace) as url, httpx.Client() as client:
        row["serve, start"] = time.perf_counter() - started
        for task in ("recommend", "score", "embed", "cluster")[: 3 + whole]:
            answers = [timed(client.post, url, json=_request(task, source)) for source in log.asking]
            for response, _ in answers:
                response.raise_for_status()
            row[f"HTTP {task}, ms"] = 1000 * float(np.quantile([seconds for _, seconds in answers], 0.95))
    return row


def _request(task: str, source: str) -> dict[str, object]:
    record = {"source": source} | ({"target": "item-1"} if task == "score" else {})
    return {"dataframe_records": [record], "params": {"task": task}}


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

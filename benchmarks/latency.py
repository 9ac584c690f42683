"""Milliseconds over HTTP with filters and baskets, on online-retail and on a log of a million nodes.

`python -m benchmarks.latency WORKSPACE` times one that is already published, and has a column `category`.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pyarrow as pa
from pyarrow.csv import write_csv

from benchmarks.commands import call, serving
from benchmarks.matrix.inputs import write_log
from benchmarks.measure import print_table, timed
from tidegraph.storage.workspace import Workspace

REQUESTS, AUDIENCES, CATEGORIES = 200, 20, 50
Body = dict[str, Any]


def publish(name: str, data: Path, folder: Path) -> Path:
    """With a node table that deals the targets into categories."""
    log, workspace = write_log(name, data, folder), folder / "workspace"
    call(workspace, "ingest", log.path, f"--graph={log.graph}")
    targets = _ids(workspace, "target")
    categories = [f"c{number % CATEGORIES}" for number in range(len(targets))]
    write_csv(pa.table({"target": targets, "category": categories}), nodes := folder / "nodes.csv")
    call(workspace, "run", f"--set=nodes={nodes}", "--set=clustering=false")
    return workspace


def bodies(sources: list[str], targets: list[str]) -> dict[str, list[Body]]:
    rng = np.random.default_rng(0)

    def some(ids: list[str], count: int) -> list[str]:
        return [ids[place] for place in rng.integers(len(ids), size=count)]

    kinds = {
        "No filter": lambda: ("source", {}),
        "seen=never": lambda: ("source", {"seen": "never"}),
        "seen=only, not_within": lambda: ("source", {"seen": "only", "not_within": "2d"}),
        "among 100 ids, new each time": lambda: ("source", {"among": some(targets, 100)}),
        "exclude 100 ids, new each time": lambda: ("source", {"exclude": some(targets, 100)}),
        "One of 50 categories": lambda: ("source", {"targets": f"category = 'c{rng.integers(CATEGORIES)}'"}),
        "A basket of 5, with a source": lambda: ("source", {"basket": some(targets, 5)}),
        "A visitor's basket of 5": lambda: (None, {"basket": some(targets, 5)}),
        "Related": lambda: ("target", {"task": "related"}),
        "Forecast": lambda: ("source", {"task": "forecast"}),
        "Audience of 100": lambda: ("target", {"task": "audience"}),
    }
    ids = {"source": sources, "target": targets}
    return {
        name: [
            {"inputs": {column: some(ids[column], 1)} if column else {}, "params": params}
            for column, params in (make() for _ in range(AUDIENCES if "Audience" in name else REQUESTS))
        ]
        for name, make in kinds.items()
    }


def latencies(workspace: Path) -> dict[str, str]:
    sources = _ids(workspace, "source")
    asked = bodies(sources, _ids(workspace, "target"))
    large = {"inputs": {"source": sources[:1000]}, "params": {"k": 1000, "reasons": True}}
    with serving(workspace) as url, httpx.Client(timeout=600) as client, ThreadPoolExecutor(1) as pool:

        def quantiles(requests: list[Body]) -> str:
            seconds = [
                timed(lambda body: client.post(url, json=body).raise_for_status(), each)[1]
                for each in requests
            ]
            return " / ".join(f"{1000 * value:.1f}" for value in np.quantile(seconds, [0.5, 0.95]))

        figures = {name: quantiles(requests) for name, requests in asked.items()}
        under_way = pool.submit(httpx.post, url, json=large, timeout=600)
        figures["No filter, beside 1,000 lists of 1,000"] = quantiles(asked["No filter"])
        assert not under_way.done() and under_way.result().is_success
    return figures


def _ids(workspace: Path, column: str) -> list[str]:
    with Workspace(workspace).connect() as db:
        return [
            name
            for (name,) in db.sql(f"SELECT DISTINCT {column} FROM events ORDER BY hash({column})").fetchall()
        ]


def run(data: Path) -> None:
    for name in ("online-retail", "10M"):
        with TemporaryDirectory() as folder:
            print_table(
                [name, "Median / 95th percentile, ms"], latencies(publish(name, data, Path(folder))).items()
            )


if __name__ == "__main__":
    print_table(["Request", "Median / 95th percentile, ms"], latencies(Path(sys.argv[1])).items())

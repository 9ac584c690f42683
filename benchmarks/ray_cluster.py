"""The command line on uci, in one process and on two Ray nodes of one CPU each, on loopback."""

import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pyarrow.parquet as pq
from safetensors import safe_open

from tests.cluster import two_nodes
from tidegraph.storage.tracking import Tracker
from tidegraph.storage.workspace import Workspace

from .commands import call, start
from .measure import print_table, timed

READING = ["--source=1", "--target=2", "--time=3", "--graph=directed", "--set=clustering=false"]
GRID = ["--models=ranker", "--grid=hidden=32,64", "--set=queries=10000", "--set=sample=500"]
LONG_LISTS = 600  # makes two shards of uci's sources


def run(data: Path) -> None:
    with TemporaryDirectory() as folder, two_nodes() as (address, kill_node):
        rows = _rows(data / "uci/CollegeMsg.txt", Path(folder), f"--ray-address={address}", kill_node)
        print_table(["", "One process", "Two nodes"], rows)


def _rows(log: Path, folder: Path, on_ray: str, kill_node: Callable[[], None]) -> Iterator[list[Any]]:
    alone, spread = folder / "alone", folder / "spread"
    runs = timed(call, alone, "run", log, *READING), timed(call, spread, "run", log, *READING, on_ray)
    yield ["`run`, seconds", *(round(seconds) for _, seconds in runs)]
    yield from _quality("", *(result for result, _ in runs))

    for name, flags in (("alone", []), ("spread", [on_ray])):
        with patch.dict(os.environ, OMP_NUM_THREADS="1"):  # as on a node; a sum's last bits depend on it
            call(spread, "recommend", "-k", LONG_LISTS, "--output", folder / f"{name}.parquet", *flags)
    one, two = (pq.read_table(folder / f"{name}.parquet") for name in ("alone", "spread"))
    yield [f"`recommend -k {LONG_LISTS}`", f"{len(one):,} rows", "the same" if one == two else "different"]

    comparisons = timed(call, alone, "compare", *GRID), timed(call, spread, "compare", *GRID, on_ray)
    yield ["`compare` of two trials, seconds", *(round(seconds) for _, seconds in comparisons)]
    trials = [result["trials"] for result, _ in comparisons]
    yield ["Their validation NDCG@10", *(", ".join(f"{t['validation']:.4f}" for t in own) for own in trials)]
    yield ["Nodes that ran them", *(len({trial.get("node") for trial in own}) for own in trials)]

    yield from _quality(", a node killed in training", None, _interrupted_run(spread, on_ray, kill_node))


def _interrupted_run(workspace: Path, on_ray: str, kill_node: Callable[[], None]) -> dict[str, Any]:
    """Another task, so that there is a backtest. The second node dies once an epoch has been saved."""
    with start(workspace, "run", "--where=true", on_ray, "--json") as process:
        while process.poll() is None and not any(workspace.glob("checkpoints/*.safetensors")):
            time.sleep(0.05)
        [checkpoint] = workspace.glob("checkpoints/*.safetensors")
        with safe_open(checkpoint, "np") as file:
            first = json.loads(file.metadata()["epochs"])[0]
        kill_node()
        printed, said = process.communicate()
    assert process.returncode == 0 and "goes on" in said and "Ray workers: 1" in said, said
    result, client = json.loads(printed), Tracker(Workspace(workspace)).client
    seconds = [each.value for each in client.get_metric_history(result["run_id"], "seconds")]
    assert first["seconds"] in seconds, "The first epoch was trained again."
    return result


def _quality(when: str, *results: dict[str, Any] | None) -> Iterator[list[str]]:
    for metric, name in (("mrr", "MRR"), ("ndcg_at_10", "NDCG@10")):
        yield [
            f"Test {name}{when}",
            *(f"{result['metrics'][metric]:.3f}" if result else "" for result in results),
        ]

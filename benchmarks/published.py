"""NDCG@10 of the table that `tidegraph run` publishes, over the horizon that follows, at several cut-offs.

`python -m benchmarks.published DATA PYTHON` measures the release that another interpreter has installed.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from .logs import read_log
from .measure import print_table

CUT_OFFS = (0.55, 0.65, 0.75, 0.85, 0.92)  # shares of the events
DAYS = 7
TASKS: dict[str, dict[str, Any]] = {
    "online-retail": {"where": "Quantity > 0", "allow_seen": True},
    "movietweetings": {"where": None, "allow_seen": False},
    "mathoverflow": {"where": None, "allow_seen": True},
}
GAINS = 1 / np.log2(np.arange(2, 12))


def run(data: Path, python: str = sys.executable) -> None:
    header = ["Log", *(f"At {share:.0%}" for share in CUT_OFFS), "Mean"]
    print_table(header, (_row(data, name, python) for name in TASKS))


def _row(data: Path, name: str, python: str) -> list[str]:
    events, allow_seen = read_log(data, name, where=TASKS[name]["where"]), TASKS[name]["allow_seen"]
    log = events.table.select(["source", "target", "time"]).to_pandas()
    log["time"] = pd.to_datetime(log["time"])
    scores = []
    for share in CUT_OFFS:
        cut = log["time"][int(share * len(log))].floor("D")
        past, ahead = (
            log[log["time"] < cut],
            log[log["time"].between(cut, cut + pd.Timedelta(days=DAYS), "left")],
        )
        wanted = ahead[["source", "target"]].drop_duplicates()
        if events.graph != "bipartite":
            wanted = wanted[wanted["source"] != wanted["target"]]
        if not allow_seen:
            seen = pd.MultiIndex.from_frame(past[["source", "target"]])
            wanted = wanted[~pd.MultiIndex.from_frame(wanted).isin(seen)]
        scores.append(_ndcg(_published(past, events.graph, allow_seen, python), wanted))
    return [name, *(f"{score:.4f}" for score in [*scores, np.mean(scores)])]


def _published(past: pd.DataFrame, graph: str, allow_seen: bool, python: str) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        past.to_parquet(Path(folder, "log.parquet"), index=False)
        flags = [f"--graph={graph}", f"--horizon={DAYS}d", f"--set=allow_seen={allow_seen}"]
        flags += ["--set=clustering=false", "--set=sample=200"]  # neither changes the lists
        command = [python, "-m", "tidegraph", "run", "log.parquet", *flags]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return pd.read_parquet(Path(folder, "tidegraph-workspace/published/recommendations.parquet"))


def _ndcg(lists: pd.DataFrame, wanted: pd.DataFrame) -> float:
    """Over the sources that have a list and then act."""
    counts = wanted[wanted["source"].isin(lists["source"])].groupby("source").size()
    hits = lists.merge(wanted)
    gained = (
        pd.Series(GAINS[hits["rank"] - 1]).groupby(hits["source"]).sum().reindex(counts.index, fill_value=0)
    )
    return float((gained / GAINS.cumsum()[counts.clip(upper=len(GAINS)) - 1]).mean())


if __name__ == "__main__":
    run(Path(sys.argv[1]), *sys.argv[2:])

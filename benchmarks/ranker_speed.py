"""What the ranker costs in time and memory, and what retrieval costs in quality."""

from pathlib import Path

import numpy as np

import tidegraph
from benchmarks.catalogue_tasks import beauty_items
from benchmarks.logs import read_log
from benchmarks.measure import isolated, print_table, timed

LIVE_EVENTS = 300


def costs(data: Path, name: str) -> list[str]:
    events = read_log(data, name, **beauty_items(data) if name == "amazon-beauty" else {})
    model, fit_seconds = timed(tidegraph.fit, events[:-LIVE_EVENTS])
    model.recommend("a stranger")
    observing, asking = [], []
    for row in range(len(events) - LIVE_EVENTS, len(events)):
        event = events[row : row + 1]
        asking.append(timed(model.recommend, event.table["source"])[1])
        observing.append(timed(model.observe, event)[1])
    milliseconds = [f"{1000 * np.median(seconds):.2f}" for seconds in (asking, observing)]
    return [name, f"{fit_seconds:.1f}", *milliseconds, f"{timed(model.recommend)[1]:.1f}"]


def retrieval(data: Path, name: str) -> list[str]:
    events = read_log(data, name)
    earlier, later = events.split(
        events.clock.written(events.table["time"][round(0.85 * len(events))].as_py())
    )
    found = tidegraph.evaluate(tidegraph.fit(earlier, horizon=0), later).retrieval
    return [name, f"{found['targets']:,}", f"{found['recall']:.1%}", f"{found['mrr_kept']:.1%}"]


def run(data: Path) -> None:
    # Compile the kernels first, which happens once for an installation.
    tidegraph.fit(read_log(data, "uci")[:3000], epochs=1).recommend()
    measured = (isolated(costs, data, name) for name in ("uci", "amazon-beauty", "mathoverflow"))
    header = ["Log", "Fit, s", "Top 10 for one, ms", "Observe one, ms", "Top 10 for all, s", "Peak MB"]
    print_table(header, ([*row, f"{memory:.0f}"] for row, memory in measured))
    print_table(
        ["Log", "Targets", "Recall", "MRR kept"],
        (retrieval(data, name) for name in ("mathoverflow", "bitcoin-otc")),
    )

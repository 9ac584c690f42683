"""The matrix's logs, each written as a CSV file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import write_csv

from benchmarks.logs import LOGS as PUBLIC_LOGS
from benchmarks.logs import read_log
from tidegraph.pipelines.example import example_log

SIZES = {"0.1M": 100_000, "1M": 1_000_000, "10M": 10_000_000}
LOGS = ("0.1M", "1M", "online-retail", "10M")
AWKWARD = ("hub", "instant")
USERS, ITEMS = 0.088, 0.02  # for each event; some never appear, which leaves a tenth as many nodes as events
CROWD, AROUND_CROWD = 1_000_000, 500_000
NEXT_NIGHT = 0.003  # of the events
SEED = 1


@dataclass(frozen=True)
class Log:
    path: Path
    graph: str
    asking: list[str]  # sources, for single requests
    targets: list[str]  # likewise
    first_night: Path  # the same events in two files
    next_night: Path


def write_log(name: str, data: Path, folder: Path) -> Log:
    if name in SIZES:
        table, graph = _generated(SIZES[name]), "bipartite"
    elif name in AWKWARD:
        table, graph = _awkward(name), "directed"
    else:
        table, graph = read_log(data, name).table.select(["source", "target", "time"]), PUBLIC_LOGS[name][-1]
        table = table.set_column(2, "time", table["time"].cast(pa.timestamp("ns")).cast(pa.timestamp("s")))
    table, cut = table.rename_columns(["source", "target", "time"]), round((1 - NEXT_NIGHT) * len(table))
    whole, first, following = (folder / f"{name}.csv" for name in ("log", "first", "next"))
    for path, rows in ((whole, table), (first, table[:cut]), (following, table[cut:])):
        write_csv(rows, path)
    sources, targets, _ = table.take(np.arange(0, len(table) // 2, len(table) // 200)).to_pydict().values()
    return Log(whole, graph, sources, targets, first, following)


def _generated(events: int) -> pa.Table:
    return example_log(events, SEED, round(USERS * events), round(ITEMS * events))


def _awkward(name: str) -> pa.Table:
    """A million of the events have one node, as source or as target, or else one timestamp."""
    events = CROWD + AROUND_CROWD
    source, target, time = _generated(events).columns
    if name == "instant":
        times, first = time.to_numpy().copy(), AROUND_CROWD // 4
        times[first : first + CROWD] = times[first]
        return pa.table([source, target, times], ["source", "target", "time"])
    place = np.random.default_rng(SEED).permutation(events)
    source = pc.if_else(place < CROWD // 2, "hub", source)
    target = pc.if_else(place >= events - CROWD // 2, "hub", target)
    return pa.table([source, target, time], ["source", "target", "time"])

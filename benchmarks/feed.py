"""The feed check on whole logs, replayed period by period, and on spoiled copies of the same periods.

It calls the checks on counts and on the champion's score as a run does, without the run. The champion is trained
again whenever the log has doubled, so it is staler than a nightly one.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import tidegraph
from tidegraph.pipelines.clock import DAY
from tidegraph.pipelines.evaluation.feed import collapsed_score, unusual_counts
from tidegraph.pipelines.graph import Dataset

from .logs import read_log
from .measure import print_table

# Log, days in a night's file, days in the horizon.
REPLAYS = [
    ("online-retail", 7, 7),
    ("online-retail", 1, 7),
    ("uci", 7, 7),
    ("uci", 1, 1),
    ("mathoverflow", 7, 7),
]
FEWEST_EVENTS, SPOILED_NIGHTS, FIRST_SPOILED = 20, 8, 10


def _shuffled(table: pa.Table, column: str) -> pa.Array:
    return table[column].take(np.random.default_rng(0).permutation(len(table)))


def _rekeyed(table: pa.Table, column: str) -> pa.Array:
    return pc.binary_join_element_wise("new-", table[column], "")


SPOILS: dict[str, tuple[Callable[[pa.Table, str], pa.Array], str]] = {
    "Sources re-keyed": (_rekeyed, "source"),
    "Targets re-keyed": (_rekeyed, "target"),
    "Targets shuffled": (_shuffled, "target"),
}


def run(data: Path) -> None:
    header = ["Log", "Days a night", "Nights", "Held", *SPOILS]
    print_table(header, (_row(data, *replay) for replay in REPLAYS))


def _row(data: Path, name: str, days: int, horizon: int) -> list[Any]:
    nights = list(_nights(read_log(data, name), days, horizon))
    tried = [night for night in nights if night[1]]
    caught = [f"{sum(night[1][spoil] for night in tried)} of {len(tried)}" for spoil in SPOILS]
    return [name, days, len(nights), sum(held for held, _ in nights), *caught]


def _nights(events: "tidegraph.Events", days: int, horizon: int) -> Iterator[tuple[bool, dict[str, bool]]]:
    times = events.table["time"].to_numpy()
    stops = np.unique(
        np.searchsorted(times, np.arange(times[0] // DAY + days, times[-1] // DAY + days + 1, days) * DAY)
    )
    stops = stops[stops >= FEWEST_EVENTS].tolist()
    spoiled, trained_on = np.linspace(FIRST_SPOILED, len(stops) - 2, SPOILED_NIGHTS).astype(int), 0
    for night, (start, stop) in enumerate(pairwise(stops)):
        if start >= 2 * trained_on:
            champion, trained_on = tidegraph.fit(events[:start], horizon=f"{horizon}d", validation=0), start
        new, caught = events[start:stop], {}
        for spoil, (change, column) in SPOILS.items() if night in spoiled else ():
            table = new.table.set_column(
                new.table.column_names.index(column), column, change(new.table, column)
            )
            caught[spoil] = bool(_causes(champion.copy(), replace(new, table=table)))
        if causes := _causes(champion, new):
            print(f"Held at {events.clock.written(times[start])}: {causes}")
        yield bool(causes), caught


def _causes(champion: "tidegraph.Recommender", new: "tidegraph.Events") -> list[str]:
    since, model = champion.newest, champion.model
    champion.observe(new)
    dataset = Dataset.whole(model.history, model.schema)
    return unusual_counts(dataset, since, model.horizon) or collapsed_score(champion, since, None)

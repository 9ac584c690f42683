"""The queries that the ranker learns from: a source, a time, and the events that hold its true targets."""

from dataclasses import dataclass

import numpy as np

from ...graph import UNKNOWN, EventLog, History
from ...graph.arrays import distinct, sample

MOST_TRUE_TARGETS = 256
CUT_OFFS_PER_HORIZON = 4
FEWEST_HORIZONS = 5
RECENT = 4  # queries are drawn from so many times their number


@dataclass(frozen=True)
class Queries:
    """In order of time. The answer to each is its source's events from `time` up to the position `stop`."""

    source: np.ndarray
    time: np.ndarray
    stop: np.ndarray
    weight: np.ndarray

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: slice | np.ndarray) -> "Queries":
        return Queries(*(column[rows] for column in vars(self).values()))

    def true_targets(self, history: History, wanted: np.ndarray) -> np.ndarray:
        """[Q, any], padded with UNKNOWN. `wanted` says by slot which events count."""
        slots = history.latest(self.source, self.stop, MOST_TRUE_TARGETS)
        true = (slots >= 2 * history.log.position(self.time)[:, None]) & wanted[slots]
        width = np.flatnonzero(true.any(0)).max(initial=0) + 1
        return np.where(true[:, :width], history.log.slot_nodes[slots[:, :width] ^ 1], UNKNOWN)


def next_event_queries(log: EventLog, slots: np.ndarray, most: int, rng: np.random.Generator) -> Queries:
    """Every event counts alike, so a source's events at one time make one heavier query."""
    keys, counts = np.unique(
        log.position(log.time[slots >> 1]) << 32 | log.slot_nodes[slots], return_counts=True
    )
    chosen = _prefer_recent(len(keys), most, rng)
    times = log.time[keys[chosen] >> 32]
    return Queries(keys[chosen] & 0xFFFFFFFF, times, log.position(times + 1), 1.0 * counts[chosen])


def horizon_queries(
    log: EventLog, slots: np.ndarray, horizon: int, most: int, rng: np.random.Generator
) -> Queries:
    """Cut-offs lie on a grid, so that the state is as stale as a nightly table's. Every active source counts alike."""
    times, sources = log.time[slots >> 1], log.slot_nodes[slots]
    stride = max(horizon // CUT_OFFS_PER_HORIZON, 1)
    latest = distinct((times - times[0]) // stride << 32 | sources)
    # Only the latest keys can be drawn, so the earlier ones are never spread over their cut-offs.
    recent = np.count_nonzero(latest >> 32 > (latest[-1] >> 32) - FEWEST_HORIZONS * CUT_OFFS_PER_HORIZON)
    oldest = latest[-min(max(RECENT * most, int(recent)), len(latest))] >> 32
    latest = latest[latest >> 32 >= oldest]
    keys = distinct(latest - (np.arange(horizon // stride)[:, None] << 32))
    keys = keys[keys >= 0]
    # Where many sources are active, the latest keys would all have periods that the end of the events cuts short.
    whole = np.count_nonzero(keys >> 32 > (keys[-1] >> 32) - FEWEST_HORIZONS * CUT_OFFS_PER_HORIZON)
    keys = keys[_prefer_recent(len(keys), most, rng, int(whole))]
    cuts = times[0] + (keys >> 32) * stride
    stops = log.position(cuts + np.minimum(horizon, times[-1] + 1 - cuts))
    return Queries(keys & 0xFFFFFFFF, cuts, stops, np.ones(len(keys)))


def _prefer_recent(rows: int, most: int, rng: np.random.Generator, fewest: int = 0) -> np.ndarray:
    """The latest rows are the most like what the model will meet."""
    return sample(np.arange(max(rows - max(RECENT * most, fewest), 0), rows), most, rng)

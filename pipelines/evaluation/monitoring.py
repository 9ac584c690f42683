"""What happened after the last publication, against what was published and against the time before."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.spatial.distance import jensenshannon

from ..graph import History
from ..graph.vocabulary import SOURCE, TARGET
from ..recommending import Policy
from .horizon import ALL, K, period_after

MOST_SOURCES = 100_000


def live_scores(published: pa.Table, as_of: int, horizon: int, policy: Policy) -> dict[str, float]:
    """Published lists (source, rank, target) against the events of the horizon after them.

    The scores are over the sources that had a list and then acted; `live_listed_share` says how many those were.
    """
    log, nodes = policy.history.log, policy.history.nodes
    if log.time[-1] <= as_of:
        return {}
    resumed = int(log.time[log.position(as_of + 1)])  # a shop may be closed for longer than the horizon
    period = period_after(policy, resumed, horizon, MOST_SOURCES, np.random.default_rng(0))
    if not len(period.sources):
        return {}
    acted = pc.field("source").isin(nodes.decode(period.sources))
    published = published.filter(acted & (pc.field("rank") <= K))
    rows = np.searchsorted(period.sources, nodes.encode(published["source"].to_pylist(), SOURCE))
    lists = np.zeros((len(period.sources), K), np.int32)
    lists[rows, published["rank"].to_numpy() - 1] = nodes.encode(published["target"].to_pylist(), TARGET)
    listed = np.unique(rows)
    grades = period.grade(lists, ALL) if len(listed) else {}
    return {f"live_{metric}": float(values[listed].mean()) for metric, values in grades.items()} | {
        "live_sources": len(listed),
        "live_listed_share": len(listed) / len(lists),
    }


def drift(history: History, as_of: int) -> dict[str, float]:
    """The events after `as_of` against those of an equally long time before it."""
    log = history.log
    length = min(int(log.time[-1]) - as_of, as_of - int(log.time[0]) + 1)
    if length <= 0:
        return {}
    start, middle, stop = log.position([as_of + 1 - length, as_of + 1, as_of + 1 + length])
    before, after = log[start:middle], log[middle:stop]
    if not len(before) or not len(after):
        return {}
    counts = [np.bincount(part.target, minlength=len(history.nodes)) for part in (before, after)]
    return {
        "target_drift": float(np.nan_to_num(jensenshannon(*counts, base=2))),
        "new_source_share": float(np.mean(~history.is_known(np.unique(after.source), middle))),
        "volume_ratio": len(after) / len(before),
    }

"""Each node's events and value. Pages and the `clusters` table count with this, so they agree."""

from typing import NamedTuple

import numpy as np

from ..graph import History


class Totals(NamedTuple):
    events: np.ndarray
    value: np.ndarray | None  # of the goal events; None where the log has no value


def node_totals(history: History, graph: str, start: int = 0) -> Totals:
    """Of the events from position `start` on. In a directed log one counts for its source, and else for both ends."""
    log = history.log[start:]
    ends, count = log.ends[:, : 1 if graph == "directed" else 2], len(history.nodes)
    events = np.bincount(ends.ravel(), minlength=count)
    if not log.value.any():
        return Totals(events, None)
    return Totals(events, np.sum([np.bincount(end, log.value * log.goal, count) for end in ends.T], 0))

"""What each source did in a period: what forecasts learn from, and are judged by."""

from typing import NamedTuple

import numpy as np

from ..graph import History


class Outcomes(NamedTuple):
    """By node, of the goal events that it started."""

    events: np.ndarray
    gains: np.ndarray  # the sum of the positive values
    losses: np.ndarray  # and of the negative ones, as a positive number

    @property
    def value(self) -> np.ndarray:
        return self.gains - self.losses


def goal_slots(history: History, undirected: bool, start: int, stop: int) -> np.ndarray:
    """The source's slot in each goal event between the two times. Undirected, both ends are sources."""
    log = history.log
    first, last = log.position([start, stop])
    events = first + np.flatnonzero(log.goal[first:last])
    if not undirected:
        return 2 * events
    return np.concatenate([2 * events, 2 * events[log.source[events] != log.target[events]] + 1])


def outcomes_between(history: History, undirected: bool, start: int, stop: int) -> Outcomes:
    slots = goal_slots(history, undirected, start, stop)
    sources, value = history.log.slot_nodes[slots], history.log.value[slots >> 1]
    amounts = None, value.clip(min=0), -value.clip(max=0)
    return Outcomes(*(np.bincount(sources, each, len(history.nodes)) for each in amounts))

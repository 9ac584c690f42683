"""The association graph A. A node's row holds its latest neighbours, newest first.

A depends on no weight, so it is kept on the host, which plans from it how each event changes the strengths S.
"""

from typing import NamedTuple

import numpy as np

from ...graph import UNKNOWN, EventLog
from ...graph.arrays import grow
from ...jit import jit


class FirstEvents:
    """Marks each pair's first event, in either direction, as the log grows."""

    def __init__(self, initial_neighbours: np.ndarray) -> None:
        nodes, columns = np.nonzero(initial_neighbours)
        ends = np.sort([nodes, initial_neighbours[nodes, columns]], 0)
        self._runs: list[np.ndarray] = []  # of sorted pairs, each under half as long as the one before
        self._remember(np.unique(ends[0] << 32 | ends[1]))
        self._marks = np.empty(0, bool)
        self._read = 0

    def __call__(self, log: EventLog, events: np.ndarray) -> np.ndarray:
        if self._read < len(log):
            pairs, rows = np.unique(log[self._read :].pair_keys(undirected=True), return_index=True)
            for run in self._runs:
                new = run.take(np.searchsorted(run, pairs), mode="clip") != pairs
                pairs, rows = pairs[new], rows[new]
            self._remember(pairs)
            self._marks = grow(self._marks, len(log))
            self._marks[self._read + rows] = True
            self._read = len(log)
        return self._marks[events]

    def _remember(self, pairs: np.ndarray) -> None:
        while self._runs and len(self._runs[-1]) <= 2 * len(pairs):
            pairs = np.sort(np.append(self._runs.pop(), pairs), kind="stable")
        if len(pairs):
            self._runs.append(pairs)


class Changes(NamedTuple):
    """In order of time, one for each end of an event that changes that end's row of S."""

    event: np.ndarray  # counted from the first of those given
    node: np.ndarray
    column: np.ndarray  # the partner's
    degree: np.ndarray  # afterwards
    before: np.ndarray  # the degree before an association, which moves the row along by one; else -1


FIELDS = len(Changes._fields)
EVENT, NODE, COLUMN, DEGREE, BEFORE = range(FIELDS)


def associate(neighbours: np.ndarray, ends: np.ndarray, associations: np.ndarray) -> Changes:
    """Change A one event at a time."""
    return Changes(*_associate(neighbours, ends, associations))


def initial_rows(pairs: np.ndarray, nodes: int, width: int) -> np.ndarray:
    """[nodes, width]: the rows of A after associating, in order, the `pairs` among those nodes."""
    neighbours, pairs = np.zeros((nodes, width), np.int32), pairs[(pairs < nodes).all(1)]
    associate(neighbours, pairs.astype(np.int32), np.ones(len(pairs), bool))
    return neighbours


@jit
def _associate(neighbours: np.ndarray, ends: np.ndarray, associations: np.ndarray) -> np.ndarray:
    width, changes, count = neighbours.shape[1], np.empty((FIELDS, 2 * len(ends)), np.int64), 0
    for slot in range(2 * len(ends)):
        event, end = slot // 2, slot % 2
        node, partner = ends[event, end], ends[event, 1 - end]
        a, degree, place, before = neighbours[node], 0, -1, -1
        while degree < width and a[degree] != UNKNOWN:
            if a[degree] == partner:
                place = degree
            degree += 1
        # A self-loop, a repeated association and a communication between nodes that are not associated change nothing.
        if partner == node or associations[event] == (place >= 0):
            continue
        if associations[event]:
            before, degree, place = degree, min(degree + 1, width), 0
            for column in range(degree - 1, 0, -1):
                a[column] = a[column - 1]
            a[0] = partner
        changes[EVENT, count], changes[NODE, count], changes[COLUMN, count] = event, node, place
        changes[DEGREE, count], changes[BEFORE, count] = degree, before
        count += 1
    return changes[:, :count].copy()

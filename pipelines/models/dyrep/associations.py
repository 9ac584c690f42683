"""The association graph A and its strengths S. A node's row holds its latest neighbours, newest first."""

import numpy as np
from numba import njit

from ...graph import UNKNOWN, EventLog
from ...graph.arrays import with_room


class FirstEvents:
    """Marks each pair's first event, in either direction, as the log grows."""

    def __init__(self, initial_neighbours: np.ndarray) -> None:
        nodes, columns = np.nonzero(initial_neighbours)
        ends = np.sort([nodes, initial_neighbours[nodes, columns]], 0)
        # The last key is above all others, so that every search lands on an entry.
        self._pairs = np.append(np.unique(ends[0] << 32 | ends[1]), np.iinfo(np.int64).max)
        self._marks = np.empty(0, bool)
        self._read = 0

    def __call__(self, log: EventLog, events: np.ndarray) -> np.ndarray:
        if self._read < len(log):
            pairs, rows = np.unique(log[self._read :].pair_keys(undirected=True), return_index=True)
            places = np.searchsorted(self._pairs, pairs)
            new = self._pairs[places] != pairs
            self._pairs = np.insert(self._pairs, places[new], pairs[new])
            self._marks = with_room(self._marks, len(log))
            self._marks[self._read + rows[new]] = True
            self._read = len(log)
        return self._marks[events]


def initial_rows(pairs: np.ndarray, nodes: int, width: int) -> np.ndarray:
    """[nodes, width]: the rows of A after associating `pairs` in order."""
    neighbours, ends = np.zeros((nodes, width), np.int32), pairs.astype(np.int32)
    associations, rates = np.ones(len(ends), bool), np.zeros(len(ends), np.float32)
    apply_events(
        neighbours, np.zeros(neighbours.shape, np.float32), pairs.astype(np.int64), ends, associations, rates
    )
    return neighbours


@njit(cache=True, nogil=True)
def apply_events(
    neighbours: np.ndarray,
    strengths: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    associations: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Change A and S one event at a time. `rows` says where in them the two `ends` of each event are."""
    width = neighbours.shape[1]
    for slot in range(2 * len(ends)):
        event, end = slot // 2, slot % 2
        a, s, partner = neighbours[rows[event, end]], strengths[rows[event, end]], ends[event, 1 - end]
        degree, place = 0, -1
        while degree < width and a[degree] != UNKNOWN:
            if a[degree] == partner:
                place = degree
            degree += 1
        # A self-loop, a repeated association and talk between strangers change nothing.
        if partner == ends[event, end] or associations[event] == (place >= 0):
            continue
        if associations[event]:
            before, degree, place = degree, min(degree + 1, width), 0
            for column in range(degree - 1, 0, -1):
                a[column], s[column] = a[column - 1], max(s[column - 1] - (1 / before - 1 / degree), 0.0)
            a[0] = partner
        s[place] = 1 / degree + rates[event]
        total = 0.0
        for column in range(degree):
            total += s[column]
        for column in range(degree):
            s[column] /= total

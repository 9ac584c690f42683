"""The neighbour index: any node's latest events before any position."""

import numpy as np

from ..jit import jit
from .arrays import grow

NO_SLOT = -1
ABREAST = 16


class NeighbourIndex:
    """Each node's slots form a list from its newest back, as of a cursor that moves either way.

    A query costs its answer plus the distance the cursor moves, so ask in order of position.
    """

    def __init__(self) -> None:
        self.earlier = np.empty(0, np.int64)  # by slot: the same node's slot before it
        self._newest = np.empty(0, np.int64)  # by node
        self._degree = np.empty(0, np.int64)  # by node
        self._cursor = 0

    def reserve(self, slots: int, nodes: int) -> None:
        self.earlier = grow(self.earlier, slots)
        self._newest = grow(self._newest, nodes, NO_SLOT)
        self._degree = grow(self._degree, nodes)

    def latest(
        self, slot_nodes: np.ndarray, nodes: np.ndarray, positions: np.ndarray, count: int
    ) -> np.ndarray:
        slots = np.full((len(nodes), count), NO_SLOT)
        self._cursor = _latest(
            slot_nodes, self.earlier, self._newest, self._degree, self._cursor, nodes, positions, slots
        )
        return slots

    def degree(self, node: int) -> int:
        """The node's slots before the position last asked about."""
        return int(self._degree[node])


@jit
def _latest(
    slot_nodes: np.ndarray,
    earlier: np.ndarray,
    newest: np.ndarray,
    degree: np.ndarray,
    cursor: int,
    nodes: np.ndarray,
    positions: np.ndarray,
    slots: np.ndarray,
) -> int:
    for query in range(len(nodes)):
        while cursor < 2 * positions[query]:
            node = slot_nodes[cursor]
            earlier[cursor], newest[node] = newest[node], cursor
            degree[node] += 1
            cursor += 1
        while cursor > 2 * positions[query]:
            cursor -= 1
            node = slot_nodes[cursor]
            newest[node] = earlier[cursor]
            degree[node] -= 1
        if slots.shape[1]:
            slots[query, 0] = newest[nodes[query]]
    # Several lists are followed abreast, so that their waits for memory overlap.
    for first in range(0, len(nodes), ABREAST):
        for column in range(1, slots.shape[1]):
            any_left = False
            for query in range(first, min(first + ABREAST, len(nodes))):
                if slots[query, column - 1] != NO_SLOT:
                    slots[query, column] = earlier[slots[query, column - 1]]
                    any_left = True
            if not any_left:
                break
    return cursor

"""Numbers the nodes of one batch without sorting them, and without a pass over all nodes."""

import numpy as np

from ..jit import jit
from .arrays import grow


class BatchIndex:
    def __init__(self) -> None:
        self._scratch = np.zeros(0, np.int64)  # by node; any value may be left over from an earlier call

    def distinct(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct nodes in order of appearance, the first row of each, and each row's place among them."""
        first, places = _number(nodes.astype(np.int64), self._scratch_for(nodes))
        return nodes[first], first, places

    def among(self, distinct: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Each node's place in `distinct`, or its length for a node that is not there."""
        self._scratch_for(distinct)
        scratch = self._scratch_for(nodes)
        scratch[nodes] = len(distinct)
        scratch[distinct] = np.arange(len(distinct))
        return scratch[nodes]

    def _scratch_for(self, nodes: np.ndarray) -> np.ndarray:
        self._scratch = grow(self._scratch, int(nodes.max(initial=0)) + 1)
        return self._scratch


@jit
def _number(nodes: np.ndarray, scratch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, places, count = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64), 0
    for node in nodes:
        scratch[node] = -1
    for row, node in enumerate(nodes):
        if scratch[node] < 0:
            scratch[node], first[count] = count, row
            count += 1
        places[row] = scratch[node]
    return first[:count], places

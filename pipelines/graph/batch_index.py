"""Numbers the nodes of one batch without sorting them, and without a pass over all nodes."""

import numpy as np

from .arrays import grow


class BatchIndex:
    def __init__(self) -> None:
        self._scratch = np.zeros(0, np.int64)  # by node; any value may be left over from an earlier call

    def distinct(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct nodes in order of appearance, the first row of each, and each row's place among them."""
        scratch, rows = self._scratch_for(nodes), np.arange(len(nodes))
        scratch[nodes] = len(nodes)
        np.minimum.at(scratch, nodes, rows)
        first = rows[scratch[nodes] == rows]
        scratch[nodes[first]] = rows[: len(first)]
        return nodes[first], first, scratch[nodes]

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

"""Exact search for the largest products among a fixed set of vectors."""

import numpy as np
import torch

from ..graph.arrays import slices
from .compiled import kernel

PRODUCTS_AT_ONCE = 2**20  # they stay in the cache
BLOCK = 32


class Nearest:
    def __init__(self, nodes: np.ndarray, vectors: np.ndarray) -> None:
        self.nodes, self._vectors = nodes, torch.from_numpy(vectors.T.copy())

    def to(self, queries: np.ndarray, count: int) -> np.ndarray:
        """[Q, count] nodes, the nearest first, padded with UNKNOWN. Nothing is near a query of zeros."""
        found = np.zeros((len(queries), count), np.int32)
        asked = np.flatnonzero(queries.any(1) & bool(len(self.nodes)))
        for part in slices(len(asked), max(PRODUCTS_AT_ONCE // max(len(self.nodes), 1), 1)):
            products = (
                torch.from_numpy(queries[asked[part]]) @ self._vectors
            )  # numpy's threads would fight with ours
            best = largest(products.numpy(), count)
            found[asked[part], : best.shape[1]] = self.nodes[best]
        return found


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` largest values, the largest first."""
    columns = np.zeros((len(values), min(count, values.shape[1])), np.int32)
    _largest(values, columns, np.empty(columns.shape[1], np.float32))
    return columns


@kernel
def _largest(values: np.ndarray, columns: np.ndarray, best: np.ndarray) -> None:
    """Few blocks hold a value that beats the least so far, and the others are passed over in one step."""
    for row in range(len(values)):
        own, last = values[row], len(best) - 1
        for rank in range(len(best)):
            best[rank] = -1e30
        for first in range(0, len(own), BLOCK):
            block, least, better = own[first : first + BLOCK], best[last], False
            for index in range(len(block)):
                better |= block[index] > least
            for index in range(len(block) if better else 0):
                if block[index] > best[last]:
                    rank = last
                    while rank and best[rank - 1] < block[index]:
                        best[rank], columns[row, rank] = best[rank - 1], columns[row, rank - 1]
                        rank -= 1
                    best[rank], columns[row, rank] = block[index], first + index

"""The product of a sparse graph with a vector for each node, which is most of the work of TGC's start."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse

from ...cores import on_all_cores
from ...jit import jit
from ...signals.compiled import prefetch

LINKS_AT_ONCE = 100_000  # fewer would not pay for a thread
LINKS_AHEAD = 12


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty array that starts at a cache line, as torch's does and NumPy's does not."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def product(graph: sparse.csr_array, z: np.ndarray, out: np.ndarray) -> np.ndarray:
    """`graph @ z`, written to `out`. The sums are SciPy's, in its order, however many threads share them."""
    cuts = np.searchsorted(graph.indptr, np.arange(0, graph.nnz + 1, LINKS_AT_ONCE, dtype=graph.indptr.dtype))

    def fill(rows: tuple[int, int]) -> None:
        _fill(graph.indptr, graph.indices, graph.data, z, out, rows[0], rows[1])

    on_all_cores(fill, list(pairwise([*cuts.tolist(), len(out)])))
    return out


@partial(jit, _nrt=False)  # no reference counting; and no fast maths, which would change the sums
def _fill(
    offsets: np.ndarray,
    partners: np.ndarray,
    weights: np.ndarray,
    z: np.ndarray,
    out: np.ndarray,
    first: int,
    stop: int,
) -> None:
    for node in range(first, stop):
        total = out[node]
        total[:] = 0
        for link in range(offsets[node], offsets[node + 1]):
            prefetch(z, partners[min(link + LINKS_AHEAD, len(partners) - 1)])
            weight, partner = weights[link], z[partners[link]]
            for column in range(len(total)):
                total[column] += weight * partner[column]

"""The product of a sparse graph with a vector for each node, which is most of the work of TGC's start."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from scipy import sparse

from ...cores import on_all_cores

LINKS_AT_ONCE = 100_000  # fewer would not pay for a thread
LINKS_AHEAD, CACHE_LINE = 12, 64
UNCOUNTED: dict[str, Any] = {"_nrt": False}  # no reference counts on the views of rows


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Room that starts at a cache line, as torch's does and NumPy's does not."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def product(graph: sparse.csr_array, z: np.ndarray, out: np.ndarray) -> np.ndarray:
    """`graph @ z`, written to `out`. The sums are SciPy's, in its order, however many threads share them."""
    cuts = np.searchsorted(graph.indptr, np.arange(0, graph.nnz + 1, LINKS_AT_ONCE, graph.indptr.dtype))

    def fill(rows: tuple[int, int]) -> None:
        _fill(graph.indptr, graph.indices, graph.data, z, out, *rows)

    on_all_cores(fill, list(pairwise([*cuts.tolist(), len(out)])))
    return out


@njit(cache=True, nogil=True, **UNCOUNTED)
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
            # In a large graph nearly all the time would go on waiting for the partners' rows.
            coming = (
                np.intp(z.ctypes.data) + partners[min(link + LINKS_AHEAD, len(partners) - 1)] * z.strides[0]
            )
            for byte in range(0, z.strides[0], CACHE_LINE):
                _prefetch(coming + byte)
            weight, partner = weights[link], z[partners[link]]
            for column in range(len(total)):
                total[column] += weight * partner[column]


@intrinsic
def _prefetch(typing: Any, address: Any = None) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        to_read_data_soon = [flag(0), flag(3), flag(1)]
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *to_read_data_soon])

    return types.void(types.intp), emit

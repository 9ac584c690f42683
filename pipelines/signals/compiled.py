"""How the kernels are compiled. None allocates, so numba's reference counting is off."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

_OPTIONS: dict[str, Any] = {"_nrt": False, "fastmath": True, "error_model": "numpy"}
CACHE_LINE = 64

kernel = njit(cache=True, nogil=True, **_OPTIONS)  # called from Python
step = register_jitable(forceinline=True, **_OPTIONS)  # called from kernels only


@step
def fetch(rows: Any, row: Any) -> None:
    """Start loading a row into the cache. On a large log, waiting for memory would be most of a kernel's time."""
    size = rows.strides[0]
    first = np.int64(rows.ctypes.data) + row * size
    _prefetch(first)
    if rows.ndim > 1 or rows.itemsize > 8:
        for offset in range(CACHE_LINE, size, CACHE_LINE):
            _prefetch(first + offset)
        _prefetch(first + size - 1)


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        to_read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(instruction, [builder.inttoptr(arguments[0], cgutils.voidptr_t), to_read, keep, data])

    return types.void(types.int64), emit

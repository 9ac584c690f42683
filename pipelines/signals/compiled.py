"""How the kernels are compiled. None allocates, so numba's reference counting is off."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from ..jit import jit

_OPTIONS: dict[str, Any] = {"_nrt": False, "fastmath": True, "error_model": "numpy"}
SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
).hexdigest()

inlined = register_jitable(forceinline=True, **_OPTIONS)  # called from kernels only


def kernel(function: Callable[..., Any]) -> Any:
    """Called from Python. numba notices changes only in a kernel's own file, but these inline code from others.

    It names a cache after the function, so a digest of this package in that name keeps stale code from running.
    """
    function.__qualname__ += f"_{SOURCES[:12]}"
    return jit(function, **_OPTIONS)


def _prefetch(_: Any, rows: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        whole, pointer = cgutils.intp_t, cgutils.voidptr_t
        array = context.make_array(rows)(context, builder, arguments[0])
        size = builder.extract_value(array.strides, 0)
        start = builder.mul(context.cast(builder, arguments[1], row, types.intp), size)
        last = builder.sub(size, whole(1))
        kind = ir.FunctionType(ir.VoidType(), [pointer, *[cgutils.int32_t] * 3])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        to_read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        one_number = rows.ndim == 1 and isinstance(rows.dtype, types.Number)
        for third in range(1 if one_number else 4):
            offset = builder.add(start, builder.udiv(builder.mul(last, whole(third)), whole(3)))
            builder.call(
                instruction, [cgutils.pointer_add(builder, array.data, offset, pointer), to_read, keep, data]
            )

    return types.void(rows, row), emit


# prefetch(rows, row) starts loading a row of up to three cache lines, and may be out of range.
# On a large log, waiting for memory would otherwise be most of a kernel's time.
prefetch: Any = intrinsic(_prefetch)


def _index_among_8(_: Any, rows: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, byte = ir.VectorType(cgutils.int32_t, 8), cgutils.int8_t
        array = context.make_array(rows)(context, builder, arguments[0])
        start = builder.gep(
            builder.bitcast(array.data, lanes.as_pointer()),
            [context.cast(builder, arguments[1], row, types.intp)],
        )
        wanted = builder.insert_element(
            lanes(ir.Undefined), context.cast(builder, arguments[2], value, types.int32), cgutils.int32_t(0)
        )
        equal = builder.icmp_signed(
            "==", builder.load(start, align=4), builder.shuffle_vector(wanted, wanted, lanes(None))
        )
        return builder.zext(builder.cttz(builder.bitcast(equal, byte), cgutils.false_bit), cgutils.intp_t)

    return types.intp(rows, row, value), emit


# index_among_8(rows, row, value) is the value's first place in a row of eight int32, or 8. It is one comparison,
# where numba makes eight of a loop.
index_among_8: Any = intrinsic(_index_among_8)

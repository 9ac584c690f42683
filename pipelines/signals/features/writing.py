"""Stores a group of features in a row, each in the column of its name."""

from collections.abc import Callable, Iterator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def column_names(group: type) -> list[str]:
    """A field that is itself a NamedTuple has a column for each of its fields: `pair` has `pair_closeness`."""
    names = []
    for field, kind in group.__annotations__.items():
        names += [field] if kind is float else [f"{field}_{name}" for name in column_names(kind)]
    return names


def writer(first_column: Callable[[type], int]) -> Any:
    """write(row, group) for kernels. The columns are found when the kernel is compiled.

    A group that has no column, or has more or fewer numbers than names, does not compile.
    """

    def write(_: Any, row: Any, group: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            first = cgutils.intp_t(first_column(group.instance_class))
            _store(context, builder, row, arguments[0], first, group, arguments[1])

        return types.void(row, group), emit

    return intrinsic(write)


def _write_at(_: Any, row: Any, first: Any, group: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        column = context.cast(builder, arguments[1], first, types.intp)
        _store(context, builder, row, arguments[0], column, group, arguments[2])

    return types.void(row, first, group), emit


# write_at(row, first column, group), for a group that a row has once for each field of the node table.
write_at: Any = intrinsic(_write_at)


def _store(context: Any, builder: Any, row: Any, cells: Any, first: Any, group: Any, numbers: Any) -> None:
    array = context.make_array(row)(context, builder, cells)
    columns = range(len(column_names(group.instance_class)))
    for column, (kind, value) in zip(columns, _numbers(builder, group, numbers), strict=True):
        cell = cgutils.get_item_pointer(
            context, builder, row, array, [builder.add(first, cgutils.intp_t(column))]
        )
        builder.store(context.cast(builder, value, kind, row.dtype), cell)


def _numbers(builder: Any, kind: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """The type and value of each number in a nested tuple."""
    if isinstance(kind, (types.NamedTuple, types.NamedUniTuple)):
        for field, field_kind in enumerate(kind.types):
            yield from _numbers(builder, field_kind, builder.extract_value(value, field))
    else:
        yield kind, value

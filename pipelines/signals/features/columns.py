"""Where each feature stands in a row: the groups' fields in order, then the log's own attributes."""

from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...graph import Schema
from .attributes import attribute_widths
from .calendar import CalendarAffinity
from .nodes import SourceActivity, TargetActivity, TargetPopularity
from .pairs import PairHistory, ReverseHistory
from .paths import Paths, Transitions
from .similarity import Similarity

# Each group with the signal that reports call it. Saved weights depend on this order.
# No feature of a group is negative, and the ranker takes log(1 + x) of each.
GROUPS: dict[type, str] = {
    SourceActivity: "The source's own activity",
    PairHistory: "The pair's own history",
    ReverseHistory: "Contact in the other direction",
    TargetPopularity: "The target's popularity",
    TargetActivity: "The target's own activity",
    Paths: "Paths through partners",
    Transitions: "What tends to follow",
    Similarity: "Similar tastes",
    CalendarAffinity: "Hour and weekday",
}


def column_names(group: type) -> list[str]:
    """A field that is itself a NamedTuple has a column for each of its fields: `pair` has `pair_closeness`."""
    names = []
    for field, kind in group.__annotations__.items():
        names += [field] if kind is float else [f"{field}_{name}" for name in column_names(kind)]
    return names


COLUMN = {
    name: column for column, name in enumerate(name for group in GROUPS for name in column_names(group))
}
NAMED_COLUMNS = len(COLUMN)


def signal_of_each_column(schema: Schema) -> list[str]:
    widths = [(signal, len(column_names(group))) for group, signal in GROUPS.items()]
    return [signal for signal, width in (*widths, *attribute_widths(schema).items()) for _ in range(width)]


def _numbers(builder: Any, kind: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """The type and value of each number in a nested tuple."""
    if isinstance(kind, (types.NamedTuple, types.NamedUniTuple)):
        for field, field_kind in enumerate(kind.types):
            yield from _numbers(builder, field_kind, builder.extract_value(value, field))
    else:
        yield kind, value


def _write(_: Any, row: Any, group: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(row)(context, builder, arguments[0])
        numbers = _numbers(builder, group, arguments[1])
        for name, (kind, value) in zip(column_names(group.instance_class), numbers, strict=True):
            cell = cgutils.get_item_pointer(context, builder, row, array, [cgutils.intp_t(COLUMN[name])])
            builder.store(context.cast(builder, value, kind, row.dtype), cell)

    return types.void(row, group), emit


# write(row, group) stores each field in the column of its name. The names are resolved when the kernel is compiled,
# and a group that is not listed, or has more or fewer numbers than columns, does not compile.
write: Any = intrinsic(_write)

"""Parts into one table of events, in order of time."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ..events import MARK, VALUE, WRITTEN, Events
from .cells import feature_matrix
from .ids import tidy_ids
from .mapping import Mapping
from .names import ROLES, loose
from .parts import Part, PartStore
from .times import ticks_of

RESERVED = (*ROLES, "kind", "features", "goal", VALUE)
ROWS_AT_ONCE = 250_000


def assemble_in_pieces(
    parts: Sequence[Part], nodes: Part | None, mapping: Mapping, part_store: PartStore
) -> Iterator[Events]:
    """A few parts at a time, all with the same columns. Only the first piece has the node table."""
    for number, some in enumerate(in_pieces(parts)):
        yield assemble(parts, None if number else nodes, mapping, part_store, some)


def in_pieces(parts: Sequence[Part]) -> Iterator[list[Part]]:
    pieces = (np.cumsum([0, *(part.rows for part in parts)]) // ROWS_AT_ONCE)[:-1]
    return (
        [parts[number] for number in np.flatnonzero(pieces == piece).tolist()] for piece in np.unique(pieces)
    )


def assemble(
    parts: Sequence[Part],
    nodes: Part | None,
    mapping: Mapping,
    part_store: PartStore,
    only: Sequence[Part] = (),
) -> Events:
    settings = mapping.settings
    assert settings.graph is not None
    own = own_columns(parts, mapping)
    table = pa.concat_tables(event_table(part, own, mapping, part_store) for part in only or parts)
    ticks = np.asarray(table["time"])
    if (ticks[1:] < ticks[:-1]).any():
        table = table.take(np.argsort(ticks, kind="stable"))
    marks = {part.mark for part in parts}
    mark = marks.pop() if len(marks) == 1 else ""
    written = {role: str(getattr(settings, role)) for role in ROLES} | {"kind": str(settings.kind)} | own
    fields = [
        field.with_metadata({WRITTEN: written.get(field.name, ""), MARK: mark}) for field in table.schema
    ]
    table = pa.table(table.columns, schema=pa.schema(fields))
    node_table = part_store.read(nodes) if nodes else None
    read_time = partial(ticks_of, settings=mapping.remembered().settings, clock=mapping.clock)
    return Events(table, settings.graph, mapping.clock, mapping.feature_names, node_table, ticks_of=read_time)


def own_columns(parts: Sequence[Part], mapping: Mapping, vectors: bool = False) -> dict[str, str]:
    """The log's other columns: the name each goes by, and its name in the log."""
    features, kind = set(mapping.feature_names), str(mapping.settings.kind)
    own: dict[str, str] = {}
    seen = set()
    for written in dict.fromkeys(column for part in parts for column in part.columns):
        is_repeat = loose(written) in seen or loose(written) == loose(kind) == "kind"
        if not is_repeat and (vectors or not (written in features and re.search(r"\.\d+$", written))):
            seen.add(loose(written))
            name = written
            while name.casefold() in (*RESERVED, *(each.casefold() for each in own)):
                name = f"log_{name}"
            own[name] = written
    return own


def event_table(
    part: Part, own: dict[str, str], mapping: Mapping, part_store: PartStore, roles: Sequence[str] = ROLES
) -> pa.Table:
    wanted = (mapping.settings.kind, *mapping.feature_names, *own.values())
    table = part_store.read(part, [*roles, *set(filter(None, map(part.stored_name, wanted)))])

    def column(written: object) -> pa.Array:
        stored = part.stored_name(written)
        return table[stored] if stored else pa.repeat("", part.rows)

    columns = {role: table[role] for role in roles}
    if mapping.settings.kind:
        columns["kind"] = tidy_ids(column(mapping.settings.kind))
    if names := mapping.feature_names:
        columns["features"] = feature_matrix(pa.table(list(map(column, names)), names=names), part.mark)
    return pa.table(columns | {name: column(written) for name, written in own.items()})

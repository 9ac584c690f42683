"""Settle which column is which, from settings, memory, names and contents, or else stop and ask."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from ..errors import InputError, SettingsError, TidegraphError
from .cells import as_text, joined
from .evidence import Evidence
from .formats import Batch
from .mapping import Mapping, remapping
from .names import ROLES, candidates, find, graph_kind, kind_column, numbered
from .settings import LogSettings, option
from .times import time_ticks

_KONECT = {"source": numbered(1), "target": numbered(2), "time": numbered(4)}
_EXAMPLES = {"source": "who acts", "target": "what is acted on", "time": "when"}


def named_as_remembered(batch: Batch, mapping: Mapping) -> Batch:
    """A file may lose or gain its header, as when a log is rotated."""
    was_unnamed = mapping.columns == tuple(numbered(number + 1) for number in range(len(mapping.columns)))
    if len(mapping.columns) == batch.table.num_columns and (was_unnamed or not batch.named):
        return replace(batch, table=batch.table.rename_columns(mapping.columns), named=True)
    return batch


def settle_columns(batch: Batch, mapping: Mapping, given: LogSettings) -> tuple[Mapping, list[str]]:
    """The mapping with every column named, and notes on what was inferred. `batch` is the log's first."""
    batch = named_as_remembered(batch, mapping)
    columns = batch.table.column_names
    roles = {role: _role_column(role, batch, mapping, given) for role in ROLES}
    open_roles = [role for role in ROLES if roles[role] is None]
    chosen = _inferred_roles(batch, roles)
    inferred = {role: chosen[role] for role in open_roles}
    if len(set(chosen.values())) < len(ROLES):
        raise SettingsError(f"--source, --target and --time must be three different columns, not {chosen}.")
    others = [column for column in columns if column not in chosen.values()]
    settings = mapping.settings
    if settings.graph is None:
        inferred["graph"] = _graph(batch, chosen)
    if settings.kind is None and not mapping.aliases and (kind := kind_column(others)):
        inferred["kind"] = kind
    aliases = {}
    for role, name in chosen.items():
        short = str(getattr(given, role))
        ending = [short] if name.endswith(f".{short}") else []
        aliases[role] = tuple(dict.fromkeys((*mapping.aliases.get(role, ()), name, *ending)))
    mapping = mapping.model_copy(update={"aliases": aliases, "columns": mapping.columns or tuple(columns)})
    mapping = settle_extras(mapping.having(**(chosen | inferred)), others, given, batch)
    choices = " ".join(option(*choice) for choice in inferred.items())
    return mapping, [f"Inferred {choices}."] if inferred else []


def settle_extras(
    mapping: Mapping, others: Sequence[str], given: LogSettings, batch: Batch | None = None
) -> Mapping:
    """With the kind, the event id and the features as names among `others`."""

    def named(setting: str, wanted: object) -> str:
        if name := find(_at_position(wanted, mapping.columns), others):
            return name
        raise _missing(setting, wanted, others, batch)

    updates: dict[str, object] = {
        setting: named(setting, wanted)
        for setting in ("kind", "event_id")
        if (wanted := getattr(given, setting))
    }
    if given.features is not None:
        groups = (group(name, others) or [named("features", name)] for name in given.features)
        updates["features"] = tuple(dict.fromkeys(name for group in groups for name in group))
    return mapping.having(**updates)


def role_columns(batch: Batch, mapping: Mapping, given: LogSettings) -> dict[str, list[str]]:
    """The columns of this batch that hold source, target and time; none where sparse records lack one."""
    columns, found = batch.table.column_names, {}
    for role in ROLES:
        wanted = [
            getattr(mapping.settings, role),
            *mapping.aliases[role],
            _at_position(getattr(given, role), columns),
        ]
        found[role] = next(filter(None, (_parts(name, columns) for name in wanted if name)), [])
        if not found[role] and not batch.sparse:
            raise _missing(role, wanted[0], columns, batch)
    for setting, names in (("features", mapping.feature_names), ("event_id", [mapping.settings.event_id])):
        for name in names:
            if name and not find(name, columns) and not batch.sparse:
                raise _missing(setting, name, columns, batch)
    return found


def filled_columns(batch: Batch, mapping: Mapping, given: LogSettings) -> tuple[list[str], list[str]]:
    """The columns whose emptiness marks a row that goes on from the one above, and those that it takes."""
    columns, settings = batch.table.column_names, mapping.settings
    if isinstance(settings.fill_down, tuple):
        for name in settings.fill_down:
            if not _parts(name, columns):
                raise _missing("fill_down", name, columns, batch)
        return (named := [found for name in settings.fill_down for found in _parts(name, columns)]), named
    roles = role_columns(batch, mapping, given)
    marks = roles["source"] + roles["time"]
    extras = (find(name, columns) for name in (settings.kind, settings.event_id))
    return marks, [*marks, *filter(None, extras)]


def _role_column(role: str, batch: Batch, mapping: Mapping, given: LogSettings) -> str | None:
    columns, wanted = batch.table.column_names, getattr(given, role)
    known = next(filter(None, (_parts(name, columns) for name in mapping.aliases.get(role, ()))), [])
    if wanted is None:
        return "+".join(known) or getattr(mapping.settings, role)
    if known and _at_position(wanted, mapping.columns) in mapping.aliases[role]:
        return "+".join(known)  # a position keeps its meaning when an export reorders its columns
    found = _parts(wanted, columns)
    if not found:
        raise _missing(role, wanted, columns, batch)
    if known and found != known:
        raise remapping(role, "+".join(known), wanted)
    return "+".join(found)


def _parts(wanted: object, columns: Sequence[str]) -> list[str]:
    """One column, or the two of `day+clock`."""
    for names in ([wanted], str(wanted).split("+", 1)):
        found = [find(_at_position(name, columns), columns) for name in names]
        if all(found):
            return [str(name) for name in found]
    return []


def _at_position(wanted: object, columns: Sequence[str]) -> object:
    is_position = str(wanted).isdecimal() and (isinstance(wanted, int) or wanted not in columns)
    return columns[int(str(wanted)) - 1] if is_position and 1 <= int(str(wanted)) <= len(columns) else wanted


def group(name: object, columns: Sequence[str]) -> list[str]:
    """`vector` stands for `vector.1`, `vector.2` and so on."""
    return [
        column for column in columns if re.fullmatch(rf"{re.escape(str(name))}\.\d+", column, re.IGNORECASE)
    ]


def _inferred_roles(batch: Batch, roles: dict[str, str | None]) -> dict[str, str]:
    chosen = {role: name for role, name in roles.items() if name}
    for role in ("time", "source", "target"):
        if role not in chosen:
            free = [column for column in batch.table.column_names if column not in chosen.values()]
            possible = _possible(role, free, batch, chosen)
            if len(possible) != 1:
                doubt = (
                    f"could be {' or '.join(possible)}" if possible else "is not clear from names or contents"
                )
                flags = " ".join(option(each, "COLUMN") for each in ROLES if each not in chosen)
                raise InputError(
                    f"In {batch.file}, the column of {_EXAMPLES[role]} {doubt}. "
                    f"Add {flags}, with a name or a position from 1.{first_rows(batch)}"
                )
            chosen[role] = possible[0]
    return {role: chosen[role] for role in ROLES}


def _possible(role: str, free: list[str], batch: Batch, chosen: dict[str, str]) -> list[str]:
    if batch.declared_graph:
        return [name for name in [_KONECT[role]] if name in free]
    possible = candidates(role, free)
    possible = [column for column in possible if column not in batch.from_folders] or possible
    if role == "time":
        if (
            (day := find("date", possible))
            and (clock := find("time", possible))
            and _holds_clocks(batch, clock)
        ):
            return [f"{day}+{clock}"]
        return possible or [column for column in free if _holds_moments(batch, column)]
    is_snap = not batch.named and batch.table.num_columns == 3 and chosen["time"] == numbered(3)
    return free[:1] if is_snap else possible


def _holds_clocks(batch: Batch, column: str) -> bool:
    return bool(
        re.fullmatch(r"\d\d?:\d\d[\d:.]*( ?[APap][Mm])?", as_text(batch.table[column][:1])[0].as_py())
    )


def _holds_moments(batch: Batch, column: str) -> bool:
    """Dates or Unix times. Small steps look like ids."""
    evidence, cells = Evidence(), as_text(batch.table[column][:200])
    time_ticks(cells, LogSettings(day_first=False), ".", evidence)
    moments = sum(evidence[sign] for sign in ("dates", "day first", "s", "ms", "us", "ns"))
    return moments > 0.9 * len(cells)


def _graph(batch: Batch, chosen: dict[str, str]) -> str:
    if graph := batch.declared_graph or graph_kind(chosen["source"], chosen["target"]):
        return graph
    raise InputError(
        f"In {batch.file}, the names {chosen['source']} and {chosen['target']} do not settle the kind of graph. "
        "Add --graph bipartite if they are different things, such as users and items; otherwise "
        f"--graph directed, or --graph undirected if their order means nothing.{first_rows(batch)}"
    )


def _missing(setting: str, wanted: object, columns: Sequence[str], batch: Batch | None) -> TidegraphError:
    listed = ", ".join(columns[:30]) + (", ..." if len(columns) > 30 else "")
    return InputError(
        f"{batch.file if batch else 'The stored log'} has no column {wanted!r} for {option(setting, 'COLUMN')}. "
        f"Choose from: {listed or 'none is left'}.{first_rows(batch) if batch else ''}"
    )


def first_rows(batch: Batch) -> str:
    table: pa.Table = batch.table.select(range(min(12, batch.table.num_columns)))[:3]
    lines = [",".join(table.column_names), *joined(table).to_pylist()] if table.num_columns else []
    return " The first rows are:" + "".join(f"\n  {printable(line)}" for line in lines)


def printable(text: str) -> str:
    """Short, and without control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:160])

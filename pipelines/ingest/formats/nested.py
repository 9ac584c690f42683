"""Nested records, of JSON or of a typed table: objects become dotted paths, and lists of events become rows."""

import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..cells import among
from ..ids import binary_text, decimal_text, tidy_ids
from ..limits import MAX_JSON_CELLS, check_columns
from ..names import ROLES, candidates, distinct, find, named
from ..settings import LogSettings, option
from .batch import Batch

Record = dict[str, Any]
Columns = dict[str, Any]  # each a list of Python values, or an Arrow array


def columns_of(records: Iterable[Record], file: str) -> Columns:
    rows = [dict(_flattened(record)) for record in records]
    keys = dict.fromkeys(key for row in rows for key in row)
    check_columns(file, len(keys))
    if len(keys) * len(rows) > MAX_JSON_CELLS:
        raise InputError(f"{file} has too many different keys ({len(keys):,}). Export only those you need.")
    return {key: [row.get(key) for row in rows] for key in keys}


def unnested(columns: Columns, lines: np.ndarray, file: str, settings: LogSettings) -> Batch:
    sparse = False
    while path := _list_of_events(columns, file, settings):
        lists: list[Any] = [
            value if isinstance(value, list) and value else [value or None] for value in columns.pop(path)
        ]
        if len(lists) == 1 and _are_whole_events(lists[0], settings):  # an API's envelope around the records
            columns, lines = columns_of(lists[0], file), np.arange(1, len(lists[0]) + 1)
            continue
        rows, sparse = np.repeat(np.arange(len(lists)), list(map(len, lists))), True
        inner = columns_of(({} if item is None else {path: item} for each in lists for item in each), file)
        columns = {name: _taken(values, rows) for name, values in columns.items()} | inner
        lines = lines[rows]
    for role in ROLES:
        _join_paths(columns, named(getattr(settings, role), list(columns)))
    features = [str(name) for name in (*(settings.features or ()), *(settings.node_features or ()))]
    # A remembered feature `vector.1` came from the list `vector`.
    vectors = {find(name, list(columns)) for each in features for name in (each, each.removesuffix(".1"))}
    arrays = {
        name: pa.array(map(text_of, cells), pa.string()) if isinstance(cells, list) else cells
        for key, values in columns.items()
        for name, cells in (_spread(key, values, file) if key in vectors else {key: values}).items()
    }
    return Batch(file, pa.table(list(arrays.values()), names=distinct(arrays)), lines, sparse=sparse)


def text_of(value: Any) -> str:
    if isinstance(value, str):  # JSON can spell half a surrogate pair, which no file can hold
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list | bool):
        return json.dumps(value, default=text_of, sort_keys=True)
    if isinstance(value, bytes | Decimal):
        return binary_text(value) if isinstance(value, bytes) else decimal_text(str(value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None or value != value else str(value)


def _flattened(record: Record, prefix: str = "", into_lists: bool = False) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        value = value[0] if into_lists and isinstance(value, list) and value else value
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.", into_lists)
        else:
            yield prefix + key, value


def _holding(role: str, keys: Iterable[str], settings: LogSettings) -> list[str]:
    given = getattr(settings, role)
    return candidates(role, keys) if given is None else named(str(given).split("+")[0], list(keys))


def _are_whole_events(items: list[Any], settings: LogSettings) -> bool:
    if not all(isinstance(item, dict) for item in items):
        return False
    keys = {key for item in items for key, _ in _flattened(item, into_lists=True)}
    return all(_holding(role, keys, settings) for role in ROLES)


def _list_of_events(columns: Columns, file: str, settings: LogSettings) -> str | None:
    """The list that holds a column which its records lack. A list of tags would only repeat events."""
    paths = []
    for path, values in columns.items():
        if not isinstance(values, list) or list not in set(map(type, values)):
            continue
        rows = [
            row for row, each in enumerate(values) if each and type(each) is list and type(each[0]) is dict
        ]
        keys = {key for row in rows for key, _ in _flattened({path: values[row]}, into_lists=True)}
        for role in (role for role in ROLES if _holding(role, keys, settings)):
            own = _holding(role, columns, settings)
            if not any(_filled(_taken(columns[name], rows)).any() for name in own):
                paths.append(path)
                if own and getattr(settings, role) is None:
                    inner = _holding(role, keys, settings)[0]
                    raise InputError(
                        f"{file} has {role}s in {own[0]} and in {inner}. Name one with {option(role, 'PATH')}, "
                        "or both by the last part that their names share."
                    )
    if len(paths := list(dict.fromkeys(paths))) > 1:
        raise InputError(
            f"{file} has events in several lists: {', '.join(paths)}. "
            f"Name columns of just one, as in --time {paths[0]}.NAME."
        )
    return paths[0] if paths else None


def _join_paths(columns: Columns, names: list[str]) -> None:
    """A name that fits several paths means them all, as long as no record has two."""
    if len(names) > 1 and np.sum([_filled(columns[name]) for name in names], axis=0).max() <= 1:
        texts = [_texts(columns[name]) for name in names]
        columns[names[0]] = pc.binary_join_element_wise(*texts, "")
        for name in names[1:]:
            del columns[name]


def _texts(values: Any) -> pa.Array:
    return pa.array(map(text_of, values), pa.string()) if isinstance(values, list) else tidy_ids(values)


def _filled(values: Any) -> np.ndarray:
    return ~among(_texts(values), ["", "[]"])


def _taken(values: Any, rows: Any) -> Any:
    return (
        [values[row] for row in np.asarray(rows).tolist()] if isinstance(values, list) else values.take(rows)
    )


def _spread(key: str, values: Any, file: str) -> Columns:
    size = (
        max((len(value) for value in values if isinstance(value, list)), default=0)
        if isinstance(values, list)
        else 0
    )
    if not size:
        return {key: values}
    check_columns(file, size)
    whole = [value if isinstance(value, list) and len(value) == size else [None] * size for value in values]
    return {f"{key}.{number + 1}": [value[number] for value in whole] for number in range(size)}

"""JSON lines and other nested records: objects become dotted paths, and one list of events becomes rows."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ..limits import MAX_JSON_ARRAY, MAX_JSON_CELLS, MAX_NESTING, check_columns
from ..names import ROLES, candidates, distinct, find
from ..settings import LogSettings
from .batch import Batch, Broken, Pending

INVALID = "not a JSON object"
Record = dict[str, Any]
# Numbers stay as written, so that long ids and exact times keep their digits.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False).decode


def read_json_lines(blocks: Iterator[tuple[int, str]], file: str, settings: LogSettings) -> Iterator[Pending]:
    for line, text in blocks:
        yield partial(_lines_batch, text, line, file, settings)


def read_json_array(blocks: Iterator[tuple[int, str]], file: str, settings: LogSettings) -> Iterator[Pending]:
    text = ""
    for _, block in blocks:
        text += block
        if len(text) > MAX_JSON_ARRAY:
            raise InputError(
                f"{file} is a JSON array of over {MAX_JSON_ARRAY:,} characters. Export JSON lines."
            )
    values = list(enumerate(_parsed(text, file), 1))
    records = [(number, value) for number, value in values if isinstance(value, dict)]
    broken = [
        Broken(number, INVALID, json.dumps(value)) for number, value in values if not isinstance(value, dict)
    ]
    yield partial(records_batch, records, broken, file, settings)


def records_batch(
    records: Iterable[tuple[int, Record]], broken: list[Broken], file: str, settings: LogSettings
) -> Batch:
    flat = [(line, _flattened(record, file)) for line, record in records]
    path = _list_of_events([record for _, record in flat], file, settings)
    rows = [(line, row) for line, record in flat for row in _rows(record, path, file)]
    keys = list(dict.fromkeys(key for _, row in rows for key in row))
    check_columns(file, len(keys))
    if len(keys) * len(rows) > MAX_JSON_CELLS:
        raise InputError(
            f"{file} has too many different keys ({len(keys):,}) for its size. Export only those you need."
        )
    vectors = {find(feature, keys) for feature in _vector_names(settings)}
    columns: dict[str, list[Any]] = {}
    for key in keys:
        values = [row.get(key) for _, row in rows]
        columns |= _spread(key, values, file) if key in vectors else {key: values}
    arrays = [pa.array(list(map(_text, values)), pa.string()) for values in columns.values()]
    lines = np.array([line for line, _ in rows], np.int64)
    return Batch(file, pa.table(arrays, names=distinct(columns)), lines, broken, sparse=True)


def _lines_batch(text: str, first_line: int, file: str, settings: LogSettings) -> Batch:
    records, broken = [], []
    for number, line in enumerate(text.split("\n"), first_line):
        content = line.strip().removesuffix(",")
        if not content or content.startswith(("//", "#", "```")):
            continue
        try:
            record = _parsed(content, file)
        except json.JSONDecodeError:
            record = None
        if isinstance(record, dict):
            records.append((number, record))
        else:
            broken.append(Broken(number, INVALID, line))
    return records_batch(records, broken, file, settings)


def _parsed(text: str, file: str) -> Any:
    try:
        return _decode(text)
    except RecursionError:
        raise _too_deep(file) from None


def _too_deep(file: str) -> InputError:
    return InputError(f"{file} nests more than {MAX_NESTING} levels deep, which is the limit. Flatten it.")


def _flattened(record: Record, file: str, prefix: str = "", depth: int = 1) -> Record:
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict | list):
            _check_depth(value, file, depth + 1)
        if isinstance(value, dict):
            flat |= _flattened(value, file, f"{prefix}{key}.", depth + 1)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _check_depth(value: Any, file: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise _too_deep(file)
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            _check_depth(item, file, depth + 1)


def _list_of_events(records: list[Record], file: str, settings: LogSettings) -> str | None:
    """The list that holds a column which the record itself lacks. A list of tags would only repeat events."""
    own = list({key: None for record in records for key in record})
    inner: dict[str, set[str]] = {}
    for record in records:
        for key, value in record.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                inner.setdefault(key, set()).update(_flattened(value[0], file, f"{key}."))

    def has(role: str, columns: list[str]) -> bool:
        given = getattr(settings, role)
        return bool(candidates(role, columns) if given is None else find(given, columns))

    missing = [role for role in ROLES if not has(role, own)]
    paths = [path for path, keys in inner.items() if any(has(role, list(keys)) for role in missing)]
    if len(paths) > 1:
        raise InputError(
            f"{file} has events in several lists: {', '.join(paths)}. "
            f"Name columns of just one, as in --time {paths[0]}.NAME."
        )
    return paths[0] if paths else None


def _rows(record: Record, path: str | None, file: str) -> list[Record]:
    if path is None:
        return [record]
    events = record.pop(path, None) or []
    events = events if isinstance(events, list) else [events]
    return [record | _flattened({path: event}, file) for event in events] or [record]


def _vector_names(settings: LogSettings) -> set[str]:
    """A remembered feature `vector.1` came from the list `vector`."""
    features = [str(name) for name in (*(settings.features or ()), *(settings.node_features or ()))]
    return {*features, *(name.removesuffix(".1") for name in features)}


def _spread(key: str, values: list[Any], file: str) -> dict[str, list[Any]]:
    size = max((len(value) for value in values if isinstance(value, list)), default=0)
    check_columns(file, size)
    whole = [value if isinstance(value, list) and len(value) == size else [None] * size for value in values]
    return {f"{key}.{number + 1}": [value[number] for value in whole] for number in range(size)} or {
        key: values
    }


def _text(value: Any) -> str:
    if isinstance(value, str):  # JSON can spell half a surrogate pair, which no file can hold
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list | bool):
        return json.dumps(value, default=str, sort_keys=True)
    return cell_text(value)


def cell_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None or value != value else str(value)

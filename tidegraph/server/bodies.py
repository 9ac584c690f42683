"""A request's body as columns and parameters."""

import csv
import io
import json
from typing import Any

from ..pipelines.errors import InputError
from ..pipelines.settings import refuse_unknown
from ..storage.requests import ID_LISTS

MOST_ROWS, MOST_K = 1000, 1000
FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")

Columns = dict[str, list[Any]]


def read_json(body: bytes) -> tuple[Columns, dict[str, Any]]:
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the request as JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError('Send a JSON object, such as {"dataframe_records": [{"source": "user-1"}]}.')
    refuse_unknown("key", content, (*FORMS, "params"))
    if not isinstance(params := content.pop("params", None) or {}, dict):
        raise InputError('Give params as a JSON object, such as {"k": 3}.')
    if len(content) > 1:
        raise InputError(f"The request has {' and '.join(content)}. Send the rows in one form.")
    form, rows = next(iter(content.items()), ("inputs", []))
    if form == "dataframe_split":
        return _from_split(rows), params
    return _from_columns(rows) if isinstance(rows, dict) else _from_records(rows), params


def read_csv(body: bytes) -> tuple[Columns, dict[str, Any]]:
    """Every cell is text, or a JSON list in a column that takes several ids."""
    try:
        header, *rows = [*filter(None, csv.reader(io.StringIO(body.decode("utf-8-sig"), newline=None)))] or [
            []
        ]
        columns = _from_split({"columns": header, "data": rows})
        return {name: [_cell(name, text) for text in cells] for name, cells in columns.items()}, {}
    except (UnicodeError, csv.Error, json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"Cannot read the request as CSV in UTF-8: {error}") from None


def check_k(k: int | None) -> None:
    if k is not None and k > MOST_K:
        raise InputError(f"k={k} is over the limit of {MOST_K}.")


def _cell(column: str, text: str) -> Any:
    return json.loads(text) if column in ID_LISTS and text.startswith("[") else text or None


def _from_records(rows: Any) -> Columns:
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError('Give the rows as a list of objects, such as [{"source": "user-1"}].')
    _check_rows(len(rows))
    return {
        name: [row.get(name) for row in rows] for name in dict.fromkeys(key for row in rows for key in row)
    }


def _from_split(split: Any) -> Columns:
    names, rows = (split.get(key) if isinstance(split, dict) else None for key in ("columns", "data"))
    if not isinstance(names, list) or not isinstance(rows, list):
        raise InputError('Give dataframe_split as {"columns": ["source"], "data": [["user-1"]]}.')
    refuse_unknown("key", split, ("columns", "data", "index"))
    rows = [row if isinstance(row, list) else [row] for row in rows]
    if len(set(map(str, names))) < len(names) or any(len(row) != len(names) for row in rows):
        raise InputError("Name each column once, and give each row one value for each column.")
    _check_rows(len(rows))
    return {str(name): [row[place] for row in rows] for place, name in enumerate(names)}


def _from_columns(given: dict[str, Any]) -> Columns:
    """A single value, which for `basket` is one list of ids, holds for every row."""
    columns = {
        name: cells
        for name, cells in given.items()
        if isinstance(cells, list) and (name not in ID_LISTS or any(isinstance(cell, list) for cell in cells))
    }
    rows, *others = {len(cells) for cells in columns.values()} or {1}
    if others:
        raise InputError("The columns differ in length. Give each one value for each row.")
    _check_rows(rows)
    return {name: columns[name] if name in columns else [value] * rows for name, value in given.items()}


def _check_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(f"A request may have {MOST_ROWS} rows. Send several, or read the published tables.")

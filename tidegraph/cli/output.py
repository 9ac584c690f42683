"""Rows for people, pipes and files."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from ..pipelines.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

ROWS_ON_SCREEN = 100
FORMULA = re.compile(r"(?![+-]\d+([.,]\d+)?(e[+-]?\d+)?\Z)(\s*[=+\-@]|[\t\r])")  # but no plain number
QUOTED = re.compile(r'[",;\t\r\n]')

Output = Annotated[
    str | None, typer.Option(metavar="FILE", help="Write to a .csv, .parquet or .json file or URL.")
]
Exact = Annotated[
    bool, typer.Option("--exact", help="In CSV, put no apostrophe before text that a spreadsheet would run.")
]


def show_rows(rows: "DuckDBPyRelation", key: str, output: str | None, as_json: bool, exact: bool) -> None:
    """To `output`, as JSON, as a table on a terminal, and otherwise as CSV."""
    if output:
        if is_url(output):
            with TemporaryDirectory(prefix="tidegraph-") as scratch:
                _save(rows, key, file := Path(scratch, f"rows{Path(output).suffix}"), exact)
                output = send(file, output)
        else:
            _save(rows, key, Path(output), exact)
        print(json.dumps({"output": output}) if as_json else f"Wrote {output}.")
    elif as_json:
        _write_json(rows, key, sys.stdout)
    elif sys.stdout.isatty():
        shown = rows.limit(ROWS_ON_SCREEN + 1).project("COLUMNS(*)::VARCHAR").fetchall()
        places: Sequence[int] = range(len(rows.columns))
        if key != "rows" and shown:  # an answer has the same columns for every model and log
            places = [place for place in places if any(row[place] is not None for row in shown)]
        header, *cells = ([row[place] for place in places] for row in (rows.columns, *shown[:ROWS_ON_SCREEN]))
        print(table(header, cells))
        if len(shown) > ROWS_ON_SCREEN:
            print(f"These are the first {ROWS_ON_SCREEN} rows. A pipe or --output gets them all.")
    else:
        write_csv(rows, sys.stdout, exact)


def check_output(output: str | None) -> None:
    if output and (Path(output).suffix.lower() not in (".csv", ".parquet", ".json") or Path(output).is_dir()):
        raise InputError(f"Cannot write {output}. Give --output a file that ends in .csv, .parquet or .json.")


def is_url(place: object) -> bool:
    return "://" in str(place)


def send(file: Path, url: str) -> str:
    """The URL as it may be shown."""
    from ..pipelines.ingest import redact
    from ..storage.copies.folders import upload

    upload(file, url)
    return redact(url)


def local_file(text: str) -> Path:
    if is_url(text):
        raise InputError("This command writes a local file. Name one, not a URL.")
    return Path(text)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in lines)


def _cell(value: Any) -> str:
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    text = text if text.isprintable() else repr(text)[1:-1]  # an id must not steer the terminal
    return text if len(text) <= 80 else text[:79] + "…"


def _save(rows: "DuckDBPyRelation", key: str, output: Path, exact: bool) -> None:
    """Beside the file first, so that a failure leaves an earlier export whole."""
    output.parent.mkdir(parents=True, exist_ok=True)
    unfinished, form = output.with_name(f".{output.name}.part"), output.suffix.lower()
    try:
        if form == ".parquet":
            rows.write_parquet(str(unfinished))
        else:
            with unfinished.open("w", encoding="utf-8", newline="") as file:
                _write_json(rows, key, file) if form == ".json" else write_csv(rows, file, exact)
        unfinished.replace(output)
    finally:
        unfinished.unlink(missing_ok=True)


def _write_json(rows: "DuckDBPyRelation", key: str, file: TextIO) -> None:
    records = [dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()]
    print(json.dumps({key: records}, default=str), file=file)


def write_csv(rows: "DuckDBPyRelation", file: TextIO, exact: bool) -> None:
    batches = rows.project("COLUMNS(*)::VARCHAR").to_arrow_reader(10_000)
    file.write(_line(rows.columns, exact))
    for batch in batches:
        columns = (column.to_pylist() for column in batch.columns)
        file.writelines(_line(row, exact) for row in zip(*columns, strict=True))


def _line(cells: Iterable[str | None], exact: bool) -> str:
    """The csv module would leave a lone carriage return unquoted, and so start a row inside an id."""
    texts = (cell or "" for cell in cells)
    safe = texts if exact else (f"'{text}" if FORMULA.match(text) else text for text in texts)
    return (
        ",".join('"' + text.replace('"', '""') + '"' if QUOTED.search(text) else text for text in safe)
        or '""'
    ) + "\n"

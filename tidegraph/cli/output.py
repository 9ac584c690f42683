"""Rows for people, pipes and files."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from ..pipelines.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

ROWS_ON_SCREEN = 100
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
NUMBER = r"[+-]?\d+([.,]\d+)?"

Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Write to a .csv, .parquet or .json file.")]
Exact = Annotated[
    bool, typer.Option("--exact", help="In CSV, put no apostrophe before text that a spreadsheet would run.")
]


def show_rows(rows: "DuckDBPyRelation", key: str, output: Path | None, as_json: bool, exact: bool) -> None:
    """To `output`, as JSON, as a table on a terminal, and otherwise as CSV."""
    if output:
        _save(rows, key, output, exact)
        print(json.dumps({"output": str(output)}) if as_json else f"Wrote {output}.")
    elif as_json:
        _write_json(rows, key, sys.stdout)
    elif sys.stdout.isatty():
        shown = _as_text(rows.limit(ROWS_ON_SCREEN + 1), exact=True).fetchall()
        print(table(rows.columns, shown[:ROWS_ON_SCREEN]))
        if len(shown) > ROWS_ON_SCREEN:
            print(f"These are the first {ROWS_ON_SCREEN} rows. A pipe or --output gets them all.")
    else:
        _write_csv(rows, sys.stdout, exact)


def check_output(output: Path | None) -> None:
    if output and (output.suffix.lower() not in (".csv", ".parquet", ".json") or output.is_dir()):
        raise InputError(f"Cannot write {output}. Give --output a file that ends in .csv, .parquet or .json.")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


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
                _write_json(rows, key, file) if form == ".json" else _write_csv(rows, file, exact)
        unfinished.replace(output)
    finally:
        unfinished.unlink(missing_ok=True)


def _write_json(rows: "DuckDBPyRelation", key: str, file: TextIO) -> None:
    records = [dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()]
    print(json.dumps({key: records}, default=str), file=file)


def _write_csv(rows: "DuckDBPyRelation", file: TextIO, exact: bool) -> None:
    batches = _as_text(rows, exact).to_arrow_reader(10_000)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(name if exact or not re.search(FORMULA, name) else f"'{name}" for name in rows.columns)
    for batch in batches:
        writer.writerows(zip(*(column.to_pylist() for column in batch.columns), strict=True))


def _as_text(rows: "DuckDBPyRelation", exact: bool) -> "DuckDBPyRelation":
    columns = []
    for position, kind in enumerate(rows.types, 1):
        text = f"#{position}::VARCHAR"
        runs = f"regexp_matches({text}, '{FORMULA}') AND NOT regexp_full_match({text}, '{NUMBER}')"
        guarded = not exact and kind.id in ("varchar", "enum", "blob")
        columns.append(f"if({runs}, '''' || {text}, {text})" if guarded else text)
    return rows.project(", ".join(columns))

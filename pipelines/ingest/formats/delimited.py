"""Delimited text. Arrow parses each block, and Python's csv module the few that it could misread."""

import csv
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..settings import LogSettings
from ..text import MAX_QUOTED_LINES, count_line_ends
from ..unfinished import OpenLine
from .batch import Batch, Broken, Pending
from .layout import Layout, find_layout, is_comment

RAGGED, UNCLOSED = "wrong number of columns", "unclosed quote"
Parsed = tuple[pa.Table, np.ndarray, list[Broken]]  # with lines counted from 0


def read_delimited(
    blocks: Iterator[tuple[int, str]], file: str, settings: LogSettings, narrowest: int = 3
) -> Iterator[Pending]:
    layout = None
    for line, text in blocks:
        if layout is None:
            if not text.strip():
                continue
            layout = find_layout(text, file, settings, narrowest)
            start = layout.heading.start
            line, text = line + start, "".join(text.split("\n", start)[start:])
        yield partial(_batch, text, line, file, layout)


def _batch(text: str, line: int, file: str, layout: Layout) -> Batch:
    dialect, names = layout.dialect, layout.heading.names
    rest = text[text.rfind("\n") + 1 :]
    regular = dialect.regular(text)
    table, offsets, broken = _within_header(_quickly(regular, layout) or _carefully(regular, layout), layout)
    if len(offsets) and not pc.min(pc.binary_length(table[0])).as_py():
        filled = _any_filled(table.columns)
        table, offsets = table.filter(filled), offsets[filled]
    return Batch(
        file,
        table.rename_columns(names),
        offsets + line,
        [
            Broken(line + offset, reason, content.replace(dialect.delimiter, dialect.separator))
            for offset, reason, content in broken
            if _is_row(content, dialect.delimiter)
        ],
        layout.heading.named,
        mark=layout.mark,
        declared_graph=layout.declared_graph,
        open_line=OpenLine.of(line + count_line_ends(text), rest) if rest else None,
    )


def _is_row(line: str, delimiter: str) -> bool:
    is_remark = is_comment(line) or (line.startswith(("#", "%")) and delimiter not in line)
    return bool(line.replace(delimiter, "").strip(' \t"\0\x1a')) and not is_remark


def _any_filled(columns: list[pa.ChunkedArray]) -> np.ndarray:
    return np.any([np.asarray(pc.binary_length(cells)) > 0 for cells in columns], axis=0)


def _within_header(parsed: Parsed, layout: Layout) -> Parsed:
    """Cells after the last named column must be empty."""
    (table, offsets, broken), count = parsed, len(layout.heading.names)
    if layout.width == count:
        return parsed
    too_wide = _any_filled([pc.utf8_trim_whitespace(cells) for cells in table.columns[count:]])
    rows = zip(offsets[too_wide].tolist(), table.filter(too_wide).to_pylist(), strict=True)
    broken = broken + [
        Broken(offset, RAGGED, layout.dialect.delimiter.join(row.values())) for offset, row in rows
    ]
    return table.select(range(count)).filter(~too_wide), offsets[~too_wide], broken


def _quickly(text: str, layout: Layout) -> Parsed | None:
    """None unless each line is one row, which also rules out a quote that swallowed its neighbours."""
    dialect, names = layout.dialect, [str(position) for position in range(layout.width)]
    if not text or ('"' in text and (f'{dialect.delimiter} "' in text or _ends_in_open_quote(text))):
        return None
    invalid: list[pyarrow.csv.InvalidRow] = []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        invalid.append(row)
        return "skip"

    data = text.encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quotes and '"',
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    count = table.num_rows + len(invalid)
    if '"' in text and count != count_line_ends(text) + (not text.endswith("\n")):
        return None
    if any(_fit(dialect.split(row.text), layout) for row in invalid):
        return None
    offsets = np.delete(np.arange(count), [row.number - 1 for row in invalid])
    return table, offsets, [Broken(row.number - 1, RAGGED, row.text) for row in invalid]


def _ends_in_open_quote(text: str) -> bool:
    return text.count('"', text.rfind("\n", 0, -1) + 1) % 2 == 1


def _carefully(text: str, layout: Layout) -> Parsed:
    lines = [f"{line}\n" for line in text.split("\n")]
    rows, offsets, broken = [], [], []
    offset = 0
    while offset < len(lines):
        cells, length = _record(lines, offset, layout)
        if cells and (row := _fit(cells, layout)):
            rows.append(row)
            offsets.append(offset)
        else:
            broken.append(Broken(offset, UNCLOSED if cells is None else RAGGED, lines[offset][:-1]))
        offset += length
    columns = zip(*rows, strict=True) if rows else [()] * layout.width
    table = pa.table({str(number): pa.array(column, pa.string()) for number, column in enumerate(columns)})
    return table, np.array(offsets, np.int64), broken


def _record(lines: list[str], offset: int, layout: Layout) -> tuple[list[str] | None, int]:
    """The cells that start at a line, and how many lines they take. An unclosed quote costs only its own."""
    dialect, line = layout.dialect, lines[offset]
    cells = dialect.split(line if '"' in line else line[:-1])
    if not cells or not cells[-1].endswith("\n"):
        return cells, 1
    if not dialect.quotes:
        return dialect.split(line[:-1]), 1
    end = min(offset + MAX_QUOTED_LINES, len(lines))
    reader = dialect.reader((lines[number] for number in range(offset, end)), strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None, 1
    spanned = lines[offset : offset + reader.line_num]
    if not _fit(cells, layout) or all(_is_whole_row(line, layout) for line in spanned):
        return None, 1
    return cells, reader.line_num


def _is_whole_row(line: str, layout: Layout) -> bool:
    return line.count(layout.dialect.delimiter) >= layout.width - 1


def _fit(cells: list[str], layout: Layout) -> list[str] | None:
    """Exactly `width` cells, where only empty ones after the last column are missing or extra."""
    if len(cells) < len(layout.heading.names) or any(cell.strip() for cell in cells[layout.width :]):
        return None
    return (cells + [""] * (layout.width - len(cells)))[: layout.width]

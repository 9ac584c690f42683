"""Delimited text. Arrow parses each block, and Python's csv module the few that it could misread."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..rejects import RAGGED, UNCLOSED
from ..settings import LogSettings, option
from ..text import count_line_ends
from ..unfinished import OpenLine
from .batch import Batch, Broken, Pending
from .heading import VALUE
from .layout import Layout, find_layout, is_comment

Parsed = tuple[pa.Table, np.ndarray, list[Broken]]  # with lines counted from 0
_BACKSLASHED_QUOTE = re.compile(r'\\"[^"\n,;\t|]')  # lenient parsers would take it for the value's end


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
    dialect, regular = layout.dialect, layout.dialect.regular(text)
    rest, doubts = text[text.rfind("\n") + 1 :], list[int]()
    table, offsets, broken = _quickly(regular, layout) or _carefully(regular, layout, doubts)
    if len(offsets) and not pc.min(pc.binary_length(table[0])).as_py():
        filled = np.any([np.asarray(pc.binary_length(cells)) > 0 for cells in table.columns], axis=0)
        table, offsets = table.filter(filled), offsets[filled]
    return Batch(
        file,
        table.rename_columns(layout.heading.names),
        offsets + line,
        [
            Broken(line + offset, reason, content.replace(dialect.delimiter, dialect.separator))
            for offset, reason, content in broken
            if _is_row(content, dialect.delimiter)
        ],
        layout.heading.named,
        mark=layout.mark,
        declared_graph=layout.declared_graph,
        notes=tuple(
            f"The quoted value in line {line + offset} of {file} holds lines that look like rows. If they are, "
            f"mend its quotes, or add {option('quote', 'none')}."
            for offset in doubts[:1]
        ),
        open_line=OpenLine.of(line + count_line_ends(text), rest) if rest else None,
    )


def _is_row(line: str, delimiter: str) -> bool:
    is_remark = is_comment(line) or (line.startswith(("#", "%")) and delimiter not in line)
    return bool(line.replace(delimiter, "").strip(' \t"\0\x1a')) and not is_remark


def _quickly(text: str, layout: Layout) -> Parsed | None:
    """None where Arrow's leniency may have let a stray quote swallow rows."""
    dialect, names = layout.dialect, [str(position) for position in range(layout.width)]
    has_quotes = any(sign and sign in text for sign in (dialect.quote, dialect.escape))
    if not text or (has_quotes and _needs_care(text, layout)):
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
            quote_char=dialect.quote or False,
            escape_char=dialect.escape or False,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    count, named = table.num_rows + len(invalid), len(layout.heading.names)
    if any(_fit(dialect.split(row.text), layout) for row in invalid) or any(
        pc.max(pc.binary_length(cells)).as_py() for cells in table.columns[named:]
    ):
        return None
    offsets = np.delete(np.arange(count), [row.number - 1 for row in invalid])
    if has_quotes and count != count_line_ends(text) + (not text.endswith("\n")):
        breaks = np.sum([pc.count_substring(cells, "\n") for cells in table.columns], axis=0)
        offsets, lines = offsets + np.cumsum(breaks) - breaks, text.split("\n")
        spans = (lines[offsets[row] : offsets[row] + breaks[row] + 1] for row in np.flatnonzero(breaks))
        pattern = dialect.record_pattern(dialect.delimiter)
        if invalid or any(
            not pattern.fullmatch("\n".join(span)) or _look_like_rows(span, layout) for span in spans
        ):
            return None
    return table.select(range(named)), offsets, [Broken(row.number - 1, RAGGED, row.text) for row in invalid]


def _needs_care(text: str, layout: Layout) -> bool:
    dialect, last_line = layout.dialect, text[text.rfind("\n", 0, -1) + 1 :].removesuffix("\n")
    is_padded = dialect.quote and f"{dialect.delimiter} {dialect.quote}" in text
    return bool(is_padded or not dialect.split(last_line) or _has_backslashed_quote(text, layout))


def _has_backslashed_quote(text: str, layout: Layout) -> bool:
    return not layout.dialect.escape and "\\" in text and bool(_BACKSLASHED_QUOTE.search(text))


def _carefully(text: str, layout: Layout, doubts: list[int]) -> Parsed:
    """An unclosed quote costs only its own line. `doubts` gets the lines where that may have failed."""
    dialect, rows, offsets, broken = layout.dialect, [], [], []
    pattern, start, offset = dialect.record_pattern(dialect.delimiter), 0, 0
    while start < len(text):
        record = next(pattern.finditer(text, start))[0]
        cells = dialect.split(record, strict=_has_backslashed_quote(record, layout))
        if "\n" in record:
            in_doubt = _look_like_rows(record.split("\n"), layout)
            if not _fit(cells, layout) or (in_doubt and not layout.trusts_quotes):
                record, cells = record.partition("\n")[0], []
            elif in_doubt:
                doubts.append(offset)
        if row := _fit(cells, layout):
            rows.append(row)
            offsets.append(offset)
        else:
            broken.append(Broken(offset, RAGGED if cells else UNCLOSED, record))
        start, offset = start + len(record) + 1, offset + record.count("\n") + 1
    columns = zip(*rows, strict=True) if rows else [()] * len(layout.heading.names)
    table = pa.table({str(number): pa.array(column, pa.string()) for number, column in enumerate(columns)})
    return table, np.array(offsets, np.int64), broken


def _look_like_rows(lines: list[str], layout: Layout) -> bool:
    """Each has all the columns, and in one of them a number or a date."""
    rows = [line.split(layout.dialect.delimiter) for line in lines]
    is_wide = min(map(len, rows)) >= len(layout.heading.names)
    return is_wide and any(all(map(VALUE.search, cells)) for cells in zip(*rows, strict=False))


def _fit(cells: list[str], layout: Layout) -> list[str] | None:
    """A cell for each named column, where any others are empty."""
    count = len(layout.heading.names)
    return None if len(cells) < count or any(cell.strip() for cell in cells[count:]) else cells[:count]

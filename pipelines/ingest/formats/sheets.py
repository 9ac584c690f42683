"""xlsx workbooks. Each sheet that holds the log counts as a file of its own."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ..cells import COMMA_DECIMAL, Mark
from ..limits import check_columns, check_expansion
from ..names import numbered
from ..settings import LogSettings, option
from .batch import Batch, Pending
from .heading import Heading, find_heading, names_the_columns, trimmed
from .nested import text_of

_BATCH_ROWS, _HEAD_ROWS, _MAX_ROWS = 50_000, 100, 2**20


def read_workbook(
    stream: IO[bytes], size: int, file: str, settings: LogSettings, narrowest: int
) -> Iterator[Pending]:
    import openpyxl  # slow to import, and most logs are not workbooks

    members = zipfile.ZipFile(stream).infolist()
    check_expansion(file, size, sum(member.file_size for member in members))
    try:
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    except KeyError:
        raise InputError(
            f"{file} is not an xlsx workbook. If it is an archive, end its name in .zip."
        ) from None
    for title, heading in _tables(workbook, file, settings, narrowest).items():
        mark = settings.decimal or _decimal_mark(workbook[title], file)
        rows = islice(enumerate(_rows(workbook[title], file, mark), 1), heading.start, None)
        filled = (row for row in rows if row[1])
        for first in filled:
            chunk = list(chain([first], islice(filled, _BATCH_ROWS - 1)))
            yield partial(_batch, chunk, heading, f"{file} [{title}]", mark)


def _decimal_mark(sheet: Any, file: str) -> Mark:
    """Numbers that were pasted in as text may be written as 1.234,5."""
    cells = chain.from_iterable(islice(_rows(sheet, file), _HEAD_ROWS))
    return "," if any("." in cell and re.match(COMMA_DECIMAL, cell) for cell in cells) else "."


def _rows(sheet: Any, file: str, mark: Mark = ".") -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state a wrong size, which would cut rows off
    for row in islice(sheet.iter_rows(values_only=True), _MAX_ROWS):
        texts = [text_of(value).replace(".", mark if isinstance(value, float) else ".") for value in row]
        cells = list(trimmed(texts))
        check_columns(file, len(cells))
        yield cells


def _tables(workbook: Any, file: str, settings: LogSettings, narrowest: int) -> dict[str, Heading]:
    titles = [sheet.title for sheet in workbook.worksheets]
    fix = f"Choose one of {', '.join(map(repr, titles))} with {option('sheet', 'NAME')}."
    if settings.sheet is not None and settings.sheet not in titles:
        raise InputError(f"{file} has no sheet {settings.sheet!r}. {fix}")
    headings = {}
    for title in titles if settings.sheet is None else [settings.sheet]:
        rows = list(islice(_rows(workbook[title], file), _HEAD_ROWS))
        if (width := max(map(len, rows), default=0)) >= narrowest:
            headings[title] = find_heading([row + [""] * (width - len(row)) for row in rows], width, settings)
    chosen = {title: each for title, each in headings.items() if names_the_columns(each.names, settings)}
    if not chosen and len({tuple(heading.names) for heading in headings.values()}) > 1:
        raise InputError(f"{file} has different tables on several sheets. {fix}")
    return chosen or headings


def _batch(rows: list[tuple[int, list[str]]], heading: Heading, file: str, mark: Mark) -> Batch:
    """A cell keeps its column in a sheet, so a value beside the table shifts nothing."""
    width = max(len(heading.names), *(len(cells) for _, cells in rows))
    names = heading.names + [numbered(position + 1) for position in range(len(heading.names), width)]
    columns = zip(*(cells + [""] * (width - len(cells)) for _, cells in rows), strict=True)
    table = pa.table([pa.array(column, pa.string()) for column in columns], names=names)
    return Batch(file, table, np.array([line for line, _ in rows]), named=heading.named, mark=mark)

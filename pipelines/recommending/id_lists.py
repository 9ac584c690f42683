"""Allow and block lists: one id a line, typed by hand or saved from a spreadsheet."""

import re
from itertools import chain
from pathlib import Path

import pyarrow as pa

from ..errors import InputError
from ..ids import as_ids
from ..ingest.ids import lost_digits
from ..training.settings import IdFile, IdList, files_of

CELL = re.compile(r'\s*(?:"(?P<quoted>(?:[^"]|"")*)"|(?P<bare>[^",;\t][^,;\t]*))?[\s,;]*')


def read_ids(listed: IdList) -> tuple[str, ...]:
    """The ids as they are spelled. A heading is harmless: it is an id that matches nothing."""
    if not isinstance(listed, Path):
        own = as_ids([entry for entry in listed if not isinstance(entry, IdFile)])
        return (*own, *chain.from_iterable(map(read_ids, files_of(listed))))
    try:
        lines = listed.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the list {listed}: {error}. Give a UTF-8 file with one id a line, or clear the "
            "setting, as in --set block=null."
        ) from None
    cells = [_only_cell(line, number, listed) for number, line in enumerate(lines, 1)]
    for row in lost_digits(pa.array(cells, pa.string())).nonzero()[0][:1]:
        raise InputError(
            f"Line {row + 1} of the list {listed} has {cells[row]!r}, a number that may have lost digits. "
            "Format the column as text, and save the ids again."
        )
    return tuple(filter(None, cells))


def _only_cell(line: str, number: int, file: Path) -> str:
    cell = CELL.fullmatch(line.strip())
    if cell is None or "\0" in line:
        raise InputError(
            f"Line {number} of the list {file} is not one id: {line[:60]!r}. Give a UTF-8 file with one id a line, "
            "in double quotes if it has a comma, a semicolon or a tab."
        )
    return (cell["bare"] or (cell["quoted"] or "").replace('""', '"')).strip()

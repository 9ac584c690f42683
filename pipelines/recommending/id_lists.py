"""Allow and block lists: one id a line, typed by hand or saved from a spreadsheet."""

import re
from pathlib import Path

from ..errors import InputError
from ..ids import as_ids

CELL = re.compile(r'\s*(?:"(?P<quoted>(?:[^"]|"")*)"|(?P<bare>[^",;\t][^,;\t]*))?[\s,;]*')


def read_ids(listed: Path | tuple[str | int, ...]) -> tuple[str, ...]:
    """The ids as they are spelled. A heading is harmless: it is an id that matches nothing."""
    if not isinstance(listed, Path):
        return tuple(as_ids(listed))
    try:
        lines = listed.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the list {listed}: {error}. Give a UTF-8 file with one id a line."
        ) from None
    return tuple(name for number, line in enumerate(lines, 1) if (name := _only_cell(line, number, listed)))


def _only_cell(line: str, number: int, file: Path) -> str:
    cell = CELL.fullmatch(line.strip())
    if cell is None or "\0" in line:
        raise InputError(
            f"Line {number} of the list {file} is not one id: {line[:60]!r}. Give a UTF-8 file with one id a line, "
            "in double quotes if it has a comma, a semicolon or a tab."
        )
    return (cell["bare"] or (cell["quoted"] or "").replace('""', '"')).strip()

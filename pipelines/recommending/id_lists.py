"""Allow and block lists: one id a line, typed by hand or saved from a spreadsheet."""

import re
from pathlib import Path
from unicodedata import normalize

from ..errors import InputError

CELL = re.compile(r'\s*(?:"(?P<quoted>(?:[^"]|"")*)"|(?P<bare>[^",;\t][^,;\t]*))?[\s,;]*')
WHOLE_NUMBER = re.compile(r"-?\d+(\.0+)?")


def read_ids(listed: Path | tuple[str | int, ...]) -> tuple[str, ...]:
    """A file's ids are cleaned as a log's are. A heading is harmless: it is an id that matches nothing."""
    if not isinstance(listed, Path):
        return tuple(map(str, listed))
    try:
        lines = normalize("NFC", listed.read_text("utf-8-sig")).splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the list {listed}: {error}. Give a UTF-8 file with one id a line."
        ) from None
    ids = [name for number, line in enumerate(lines, 1) if (name := _only_cell(line, number, listed))]
    if all(WHOLE_NUMBER.fullmatch(name) for name in ids[1:]):
        return tuple(name.partition(".")[0] if WHOLE_NUMBER.fullmatch(name) else name for name in ids)
    return tuple(ids)


def _only_cell(line: str, number: int, file: Path) -> str:
    cell = CELL.fullmatch(line.strip())
    if cell is None or "\0" in line:
        raise InputError(
            f"Line {number} of the list {file} is not one id: {line[:60]!r}. Give a UTF-8 file with one id a line, "
            "in double quotes if it has a comma, a semicolon or a tab."
        )
    return (cell["bare"] or (cell["quoted"] or "").replace('""', '"')).strip()

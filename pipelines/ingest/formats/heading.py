"""Find where the table starts among titles and notes, and what its columns are called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..names import ROLES, candidates, distinct, find, numbered
from ..settings import LogSettings

Row = Sequence[str]
VALUE = re.compile(r"^\s*[-+]?\.?\d|\d:\d\d|\d,? \d{4}")


@dataclass(frozen=True)
class Heading:
    names: list[str]
    named: bool
    start: int  # the first row of data


def find_heading(rows: Sequence[Row], width: int, settings: LogSettings) -> Heading:
    """`rows` are the first of a file, with comments as empty rows. Most of them have `width` cells."""
    position = None if settings.header is False else _header_row(rows, width, settings)
    if position is not None:
        return Heading(distinct(trimmed(rows[position])), True, position + 1)
    start = next(
        (number for number, row in enumerate(rows) if _filled(row) > 1 and _has_value(row, width)), 0
    )
    return Heading([numbered(number + 1) for number in range(width)], False, start)


def trimmed(row: Row) -> Row:
    """Without the empty cells at its end."""
    return row[: max((number + 1 for number, cell in enumerate(row) if cell.strip()), default=0)]


def names_the_columns(row: Row, settings: LogSettings) -> bool:
    given = [getattr(settings, role) for role in ROLES]
    wanted = [name for name in given if isinstance(name, str) and not name.isdigit() and "+" not in name]
    if len(wanted) > 1 and all(find(name, row) for name in wanted):
        return True
    return all(candidates(role, row) for role in ROLES)


def is_labels(row: Row) -> bool:
    return _filled(row) >= 3 and not any(map(VALUE.search, row))


def _header_row(rows: Sequence[Row], width: int, settings: LogSettings) -> int | None:
    best: int | None = None
    for number, row in enumerate(rows):
        if _filled(row) < 2:
            continue
        is_pair = (
            width == 2 and candidates("source", row) and candidates("target", row)
        )  # a folder has the time
        if (
            names_the_columns(row, settings)
            or is_pair
            or (settings.header and len(row) == width == _filled(row))
        ):
            return number
        fits = len(trimmed(row)) <= width <= len(row) + 1 or row[-1].endswith("features")
        if is_labels(row) and fits and (best is None or _filled(row) >= _filled(rows[best])):
            best = number
        elif len(row) == width and _filled(row) >= max(3, 0.6 * width) and not is_labels(row):
            break
    if best is None:
        return next((n for n, row in enumerate(rows) if _filled(row) > 1), None) if settings.header else None
    return None if not settings.header and _is_data(rows[best], rows[best + 1 :]) else best


def _is_data(row: Row, later: Sequence[Row]) -> bool:
    """A first event with a bad time has no digits either, but its ids come again."""
    return any(
        cell and cell == value
        for other in later
        if other != row
        for cell, value in zip(row, other, strict=False)
    )


def _has_value(row: Row, width: int) -> bool:
    return len(row) == width or sum(bool(VALUE.search(cell)) for cell in row) > len(row) / 2


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)

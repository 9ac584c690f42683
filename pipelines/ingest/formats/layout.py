"""Work out from a text file's first lines how it is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ...errors import InputError
from ..cells import COMMA_DECIMAL, EITHER_WAY, Mark
from ..limits import MAX_COLUMNS, check_columns
from ..names import candidates, distinct
from ..settings import LogSettings, option
from .heading import Heading, find_heading, is_labels, trimmed

_SEPARATORS = ("\t", "::", ";", ",", "|", "\x01")  # on a tie, the one least likely inside a value
_HEAD_LINES, _SAMPLE_ROWS = 2000, 100
_KONECT = {"asym": "directed", "sym": "undirected", "bip": "bipartite"}
_COMMENT = re.compile(r"(#+|%+|//)(\s|$)|```|[#%]\S*$")
_PLAIN_VALUE = re.compile(r"\d[\dT.:/+ -]*")
_STAND_IN = "\x1f"  # for separators that parsers cannot take
_DATE_AND_CLOCK = re.compile(r"(?<=\d[-/.]\d\d) (?=\d\d?:\d\d)|(?<=[-/.]\d{4}) (?=\d\d?:\d\d)")


@dataclass(frozen=True)
class Dialect:
    separator: str
    joins_clock: bool = False  # whether `2024-01-31 09:30` is one value although spaces separate

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else _STAND_IN

    @property
    def quotes(self) -> bool:
        return self.separator != "::"

    def regular(self, text: str) -> str:
        """The same lines, with exactly one `delimiter` between cells."""
        if self.separator != " ":
            return text.replace(self.separator, self.delimiter) if self.delimiter == _STAND_IN else text
        if "  " in text or "\t" in text:
            text = re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", text)
        text = text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
        return _DATE_AND_CLOCK.sub("T", text) if self.joins_clock else text

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=strict
        )

    def split(self, regular_line: str) -> list[str]:
        if '"' in regular_line:
            try:
                return next(self.reader([regular_line]))
            except csv.Error:  # a value beyond the csv module's length
                pass
        return regular_line.split(self.delimiter, MAX_COLUMNS + 1)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    heading: Heading
    width: int  # cells in a row, counting empty ones after the last named column
    mark: Mark
    declared_graph: str | None


def find_layout(text: str, file: str, settings: LogSettings, narrowest: int = 3) -> Layout:
    lines = _head(text)
    content = ["" if is_comment(line) or re.fullmatch(r'"?sep=."?', line) else line for line in lines]
    dialect = Dialect(settings.separator or _separator(content, narrowest))
    if dialect.separator == " " and _DATE_AND_CLOCK.search("\n".join(content)):
        dialect = max(
            replace(dialect, joins_clock=True), dialect, key=lambda each: _agreement(content, each, 3)
        )
    rows = [dialect.split(dialect.regular(line)) for line in content]
    width = _usual_width(rows, narrowest)[0]
    check_columns(file, width)
    if not width or "\0" in lines[0]:
        shown = "".join(f"\n  {line[:100]!r}" for line in [line for line in lines if line.strip()][:3])
        raise InputError(
            f"{file} does not look like a table of at least {narrowest} columns. Name its separator, as in "
            f"{option('separator', ';')}, or its encoding, as in {option('encoding', 'utf-16')}. It starts:{shown}"
        )
    heading = find_heading(rows, width, settings)
    if not heading.named and heading.start and settings.header is None:
        heading = _commented_header(lines[heading.start - 1], dialect, heading)
    heading = _fitted(heading, rows[heading.start :], width, file)
    konect = re.match(r"% *(asym|sym|bip)\b", lines[0])
    mark = settings.decimal or _decimal_mark(rows[heading.start :], dialect.separator)
    return Layout(
        dialect, heading, max(width, len(heading.names)), mark, _KONECT[konect[1]] if konect else None
    )


def _head(text: str) -> list[str]:
    end = text.find("\n", 2**20)
    lines = (text if end < 0 else text[:end]).split("\n", _HEAD_LINES)[:_HEAD_LINES]
    rows = [number for number, line in enumerate(lines) if line.strip() and not is_comment(line)]
    return lines[: rows[_SAMPLE_ROWS]] if len(rows) > _SAMPLE_ROWS else lines


def is_comment(line: str) -> bool:
    """`#news,alice,5` is an event."""
    match = _COMMENT.match(line)
    return match is not None and not any(separator in match[0].rstrip() for separator in _SEPARATORS)


def _separator(lines: list[str], narrowest: int) -> str:
    """The one that gives most rows one width and, on a tie, most cells that are plain numbers or dates."""
    text = "\n".join(lines)
    agreement = {
        mark: _agreement(lines, Dialect(mark), narrowest) for mark in (*_SEPARATORS, " ") if mark in text
    }
    spaces = agreement.pop(" ", 0)
    if spaces >= agreement.get(",", 0) and not re.search(r",\S*,|\D,|,\D", text):
        agreement.pop(",", None)  # they are all decimal commas
    best = max(agreement.values(), default=0)
    if (
        not best or spaces > 2 * best + 1
    ):  # spaces also occur in titles, dates and names, so they must win clearly
        return " "
    tied = [mark for mark, rows in agreement.items() if rows == best]
    return (
        max(
            tied,
            key=lambda mark: sum(
                bool(_PLAIN_VALUE.fullmatch(cell)) for line in lines for cell in line.split(mark)
            ),
        )
        if tied[1:]
        else tied[0]
    )


def _agreement(lines: list[str], dialect: Dialect, narrowest: int) -> int:
    return _usual_width([dialect.split(dialect.regular(line)) for line in lines], narrowest)[1]


def _usual_width(rows: list[list[str]], narrowest: int) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(len(row) for row in reversed(rows) if len(row) >= narrowest)
    return widths.most_common(1)[0] if widths else (0, 0)


def _commented_header(line: str, dialect: Dialect, heading: Heading) -> Heading:
    """SNAP names its columns in the last comment."""
    row = dialect.split(dialect.regular(line.lstrip("#% ")))
    if len(row) == len(heading.names) and is_labels(row) and candidates("time", row):
        return Heading(distinct(row), True, heading.start)
    return heading


def _fitted(heading: Heading, rows: list[list[str]], width: int, file: str) -> Heading:
    """Refuse rows that are wider than their header, because any column could be the unnamed one."""
    names = heading.names
    full = [row for row in rows if len(row) == width]
    if not heading.named or sum(len(trimmed(row)) > len(names) for row in full) <= len(full) / 2:
        return heading
    if names[-1].endswith("features"):  # JODIE's one name for all the remaining columns
        group = [f"{names[-1]}.{number + 1}" for number in range(width - len(names) + 1)]
        return replace(heading, names=names[:-1] + group)
    raise InputError(
        f"{file} names {len(names)} columns in line {heading.start}, but its rows have {width} values. "
        "Name every column, and quote values that contain the separator."
    )


def _decimal_mark(rows: list[list[str]], separator: str) -> Mark:
    cells = {re.sub(r"\s", "", cell) for row in rows for cell in row if "," in cell or "." in cell}
    unclear = set(filter(re.compile(EITHER_WAY).match, cells))
    commas = any(map(re.compile(COMMA_DECIMAL).match, cells - unclear))
    points = any(map(re.compile(r"[-+]?[\d,]*\.\d+$").match, cells - unclear))
    if commas != points:
        return "," if commas else "."
    in_doubt = separator == ";" or any("," in cell for cell in unclear) or (commas and separator != ",")
    return "" if in_doubt else "."

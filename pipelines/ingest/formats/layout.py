"""Work out from a text file's first lines how it is laid out."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from ...errors import InputError
from ..cells import COMMA_DECIMAL, EITHER_WAY, Mark
from ..limits import MAX_COLUMNS, MAX_LINE, check_columns
from ..names import candidates, distinct
from ..settings import LogSettings, option
from .heading import Heading, find_heading, is_labels, trimmed

_SEPARATORS = ("\t", "::", ";", ",", "|", "\x01")  # on a tie, the one least likely inside a value
_HEAD_LINES, _SAMPLE_ROWS = 2000, 100
_KONECT = {"asym": "directed", "sym": "undirected", "bip": "bipartite"}
_COMMENT = re.compile(r"(#+|%+|//)(\s|$)|```|[#%]\S*$")
# What psql, sqlcmd, SQL*Plus and mysql print around their rows.
_RULE_OR_COUNT = re.compile(
    r"[-+=|,;\s]*(--|==)[-+=|,;\s]*$|\(\d+ rows?( affected)?\)$|\d+ rows? (selected|in set)"
)
_PLAIN_VALUE = re.compile(r"\d[\dT.:/+ -]*")
_STAND_IN = "\x1f"  # for separators that parsers cannot take
_DATE_AND_CLOCK = re.compile(r"(?<=\d[-/.]\d\d) (?=\d\d?:\d\d)|(?<=[-/.]\d{4}) (?=\d\d?:\d\d)")


csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    escape: str = ""
    joins_clock: bool = False  # whether `2024-01-31 09:30` is one value although spaces separate

    @classmethod
    def of(cls, separator: str, settings: LogSettings) -> Self:
        quote = '"' * (separator != "::") if settings.quote is None else settings.quote
        return cls(separator, quote, "" if settings.escape == quote else settings.escape or "")

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else _STAND_IN

    def regular(self, text: str) -> str:
        """The same lines, with exactly one `delimiter` between cells."""
        if self.escape:  # it escapes only what has a meaning, so \N and C:\temp stay
            special = re.escape(self.escape + self.quote + self.separator[0])
            text = re.sub(
                rf"{re.escape(self.escape)}([{special}\n])?", lambda m: m[0] * (2 - bool(m[1])), text
            )
        if self.separator != " ":
            return text.replace(self.separator, self.delimiter) if self.delimiter == _STAND_IN else text
        if "  " in text or "\t" in text:
            text = re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", text)
        text = text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
        return _DATE_AND_CLOCK.sub("T", text) if self.joins_clock else text

    def record_pattern(self, delimiters: str) -> re.Pattern[str]:
        """One line, or several where a well-formed value has line breaks."""
        quote, escape, ends = map(re.escape, (self.quote, self.escape, delimiters + "\n"))
        escaped = f"|{escape}." if escape else ""
        quoted = rf" *{quote}(?:[^{quote}{escape}]++|{quote * 2}{escaped})*+{quote}(?![^{ends}])|" * bool(
            quote
        )
        value = f"(?>{quoted}(?:[^{ends}{escape}]++{escaped})*+)"
        return re.compile(rf"{value}(?:[{re.escape(delimiters)}]{value})*+[^\n]*", re.DOTALL)

    def split(self, record: str, strict: bool = False) -> list[str]:
        """No cells where a quote is not closed."""
        if not any(sign and sign in record for sign in (self.quote, self.escape)):
            return record.split(self.delimiter, MAX_COLUMNS + 1)
        signs: Any = {
            "delimiter": self.delimiter,
            "quotechar": self.quote or None,
            "escapechar": self.escape or None,
        }
        reader = csv.reader([f"{record}\n", ""], skipinitialspace=True, strict=strict, **signs)
        with suppress(csv.Error):
            if (cells := next(reader)) and reader.line_num == 1:
                return cells
        return []


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    heading: Heading
    width: int  # cells in a row, counting empty ones after the last named column
    mark: Mark
    declared_graph: str | None
    trusts_quotes: bool  # RFC 4180 does, but other separators often come with no quoting at all


def find_layout(text: str, file: str, settings: LogSettings, narrowest: int = 3) -> Layout:
    lines = _head(text, settings)
    content = ["" if is_comment(line) or re.fullmatch(r'"?sep=."?', line) else line for line in lines]
    dialect = Dialect.of(settings.separator or _separator(content, narrowest, settings), settings)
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
    data, start = rows[heading.start :], sum(line.count("\n") + 1 for line in lines[: heading.start])
    heading = _fitted(replace(heading, start=start), data, width, file)
    konect = re.match(r"% *(asym|sym|bip)\b", lines[0])
    mark = settings.decimal or _decimal_mark(data, dialect.separator)
    graph, trusts_quotes = (
        _KONECT[konect[1]] if konect else None,
        dialect.separator == "," or bool(settings.quote),
    )
    return Layout(dialect, heading, max(width, len(heading.names)), mark, graph, trusts_quotes)


def _head(text: str, settings: LogSettings) -> list[str]:
    """The first records, before it is known what separates their cells."""
    pattern = Dialect.of(",", settings).record_pattern(settings.separator or "".join(_SEPARATORS))
    lines: list[str] = []
    start = rows = 0
    while start <= min(len(text), 2**20) and len(lines) < _HEAD_LINES and rows < _SAMPLE_ROWS:
        lines.append(line := next(pattern.finditer(text, start))[0])
        start, rows = start + len(line) + 1, rows + bool(line.strip() and not is_comment(line))
    return lines


def is_comment(line: str) -> bool:
    """`#news,alice,5` is an event."""
    match = _COMMENT.match(line)
    is_remark = match is not None and not any(separator in match[0].rstrip() for separator in _SEPARATORS)
    return is_remark or bool(_RULE_OR_COUNT.match(line))


def _separator(lines: list[str], narrowest: int, settings: LogSettings) -> str:
    """The one that gives most rows one width and, on a tie, most cells that are plain numbers or dates."""
    text = "\n".join(lines)
    agreement = {
        mark: _agreement(lines, Dialect.of(mark, settings), narrowest)
        for mark in (*_SEPARATORS, " ")
        if mark in text
    }
    spaces = agreement.pop(" ", 0)
    if spaces >= agreement.get(",", 0) and not re.search(r",\S*,|\D,|,\D", text):
        agreement.pop(",", None)  # they are all decimal commas
    best = max(agreement.values(), default=0)
    if not best or spaces > 2 * best + 1:  # spaces also occur in titles and dates, so they must win clearly
        return " "

    def plain_values(mark: str) -> int:
        return sum(bool(_PLAIN_VALUE.fullmatch(cell)) for line in lines for cell in line.split(mark))

    return max((mark for mark, rows in agreement.items() if rows == best), key=plain_values)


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
        f"Name every column, and quote values that contain the separator, or add {option('escape', 'SIGN')}."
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

"""Dates as people and programs spell them, as nanoseconds since 1970 UTC."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clock import SECOND
from .cells import flags, matches, try_cast
from .evidence import Evidence

UNREADABLE = np.iinfo(np.int64).min
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september"]
_MONTHS += ["october", "november", "december"]
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?"
_SPELLING = (
    r"^\[?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[,. ]+)?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<third>\d{1,4})\.?"
    r"(?:(?:t|:|_|,? +(?:at )?)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?)?)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc|\[[\w/+-]+\])?\]?$"
)
_REWRITES = (
    (r"[\s\x{a0}\x{202f}]+", " "),
    (r"^(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:"),  # 20240131T093000
    (r":$", ""),
    (r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3"),
    (r"^(.*[a-z] \d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$", r"\1 \3 \2"),  # Wed Jan 31 09:30:00 +0000 2024
)


def date_ticks(texts: pa.Array, zone: str, day_first: bool, evidence: Evidence) -> np.ndarray:
    if (ticks := iso_ticks(texts, zone)) is not None:
        return ticks
    ticks = np.full(len(texts), UNREADABLE)
    for shape in (_ISO + "$", _ISO + r"(Z|[-+]\d\d:?\d\d)$"):
        rows = matches(texts, shape)
        if rows.any() and (found := iso_ticks(texts.filter(rows), zone)) is not None:
            ticks[rows] = found
    rest = ticks == UNREADABLE
    if rest.any():
        coded = texts.filter(rest).dictionary_encode()
        ticks[rest] = _spelled_ticks(coded.dictionary, zone, day_first, evidence)[np.asarray(coded.indices)]
    return ticks


def iso_ticks(column: pa.Array, zone: str) -> np.ndarray | None:
    """The quick way, for timestamps and for ISO text in one shape."""
    if not getattr(column.type, "tz", None) and (naive := try_cast(column, pa.timestamp("ns"))) is not None:
        column = _in_zone(naive, zone)
    moments = try_cast(column, pa.timestamp("ns", "UTC"))
    return None if moments is None else np.asarray(moments.cast(pa.int64()).fill_null(UNREADABLE))


def _in_zone(naive: pa.Array, zone: str) -> pa.Array:
    if zone == "UTC":
        return naive
    return pc.assume_timezone(naive, zone, ambiguous="earliest", nonexistent="latest")


def _spelled_ticks(texts: pa.Array, zone: str, day_first: bool, evidence: Evidence) -> np.ndarray:
    tidy = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    for pattern, replacement in _REWRITES:
        tidy = pc.replace_substring_regex(tidy, pattern, replacement)
    found = pc.extract_regex(tidy, _SPELLING)
    parts = {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}
    days, is_date = _days(parts, texts, day_first, evidence)
    seconds, is_clock = _seconds(parts)
    valid = is_date & is_clock
    fraction = pc.utf8_rpad(pc.utf8_slice_codeunits(parts["fraction"], 0, 9), 9, "0")
    naive = np.where(valid, days * 86400 + seconds, 0) * SECOND + _whole(fraction)
    offset = (_whole(parts["hours"]) * 60 + _whole(parts["minutes"])) * 60 * SECOND
    offset[_is(parts["sign"], "-")] *= -1
    local = np.asarray(_in_zone(pa.array(naive, pa.timestamp("ns")), zone).cast(pa.int64()))
    is_local = _is(parts["sign"], "") & _is(parts["utc"], "")
    # Without a clock, `01-02-2024-05` is no date with an offset.
    valid &= (_is(parts["sign"], "") | ~_is(parts["hour"], "")) & (abs(offset) <= 18 * 3600 * SECOND)
    return np.where(valid, np.where(is_local, local, naive - offset), UNREADABLE)


def _days(
    parts: dict[str, pa.Array], texts: pa.Array, day_first: bool, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, and which dates exist."""
    first, second, third = (_whole(parts[key]) + _month(parts[key]) for key in ("first", "second", "third"))
    year_leads = matches(parts["first"], r"^\d{4}$")
    name_leads, name_follows = _month(parts["first"]) > 0, _month(parts["second"]) > 0
    numeric = ~(year_leads | name_leads | name_follows)
    # 24-01-15 has its year at either end, so only 15/01/24 and 15.01.24 may shorten it.
    short_year = matches(parts["third"], r"^\d\d$") & ~year_leads & ~(numeric & _is(parts["mark"], "-"))
    year = np.where(year_leads, first, third + short_year * np.where(third < 69, 2000, 1900))
    plausible = (year > 1678) & (year < 2262)  # what 64 bits of nanoseconds can hold

    open_order = numeric & plausible & (first > 0) & (second > 0) & (np.maximum(first, second) <= 31)
    evidence.note("day first", open_order & (first > 12) & (second <= 12), texts)
    evidence.note("month first", open_order & (first <= 12) & (second > 12), texts)
    evidence.note("either first", open_order & (first <= 12) & (second <= 12) & (first != second), texts)

    month_leads = name_leads | (numeric & (not day_first))
    month = np.where(month_leads, first, second)
    day = np.where(year_leads, third, np.where(month_leads, second, first))
    start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = start.astype("datetime64[D]") + (day - 1)
    exists = plausible & (month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == start)
    return date.astype(np.int64), exists


def _seconds(parts: dict[str, pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """Seconds since midnight, and which clock times exist."""
    hour, minute, second = (_whole(parts[key]) for key in ("hour", "minute", "seconds"))
    full_day = _is(parts["half"], "")
    exists = (hour <= np.where(full_day, 24, 12)) & (minute < 60) & (second <= 60)
    hour = np.where(full_day, hour, hour % 12 + 12 * _is(parts["half"], "p"))
    seconds = (hour * 60 + minute) * 60 + second
    return seconds, exists & (seconds <= 86400)


def _whole(texts: pa.Array) -> np.ndarray:
    return np.asarray(pc.if_else(pc.ascii_is_decimal(texts), texts, "0").cast(pa.int64()))


def _month(texts: pa.Array) -> np.ndarray:
    positions = pc.index_in(texts, pa.array(list(_MONTH_NUMBERS))).fill_null(-1)
    return np.array([*_MONTH_NUMBERS.values(), 0])[np.asarray(positions)]


def _is(texts: pa.Array, value: str) -> np.ndarray:
    return flags(pc.equal(texts, value))

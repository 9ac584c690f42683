"""Dates as people and programs spell them, as nanoseconds since 1970 UTC."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clock import SECOND
from ..duck import connect_shared, literal
from ..errors import SettingsError
from .cells import flags, matches, try_cast
from .evidence import Evidence
from .settings import option

UNREADABLE = np.iinfo(np.int64).min
_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?"
_SPELLING = (
    r"^\[?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[,. ]+)?"
    r"(?P<date>(?:\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ] ?(?:\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+\d{1,4})\.?"
    r"(?:(?:t|:|_|,? +(?:at )?)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?)?)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: ?\([^()]*\)| [a-z]{3,4})?)?(?: utc|\[[\w/+-]+\])?\]?$"
)
_NAMED = ("%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y")
_UNAMBIGUOUS = ("%Y %m %d", *_NAMED, *(each.replace("b", "B") for each in _NAMED))
_READINGS = (_UNAMBIGUOUS, ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))
_REWRITES = (
    (r"[\s\x{a0}\x{202f}]+", " "),
    (r"^(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:"),  # 20240131T093000
    (r":$", ""),
    (r"\bsept\b", "sep"),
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


def formatted_ticks(texts: pa.Array, time_format: str, zone: str) -> np.ndarray:
    exact = literal(time_format.replace("%f", "%n"))  # any number of decimals, up to nine
    if re.fullmatch(
        r"(%[YymdHMS])+", time_format
    ):  # without its first zero, 011124 would be 11 December 2004
        texts = pc.utf8_lpad(pc.utf8_trim_whitespace(texts), len(time_format.replace("%Y", "YYYY")), "0")
    with connect_shared() as db:
        db.register("times", pa.table({"text": texts}))
        try:
            found = db.sql(
                f"SELECT try(epoch_ns(try_strptime(trim(text), {exact}))) FROM times"
            ).to_arrow_table()
        except duckdb.Error as error:
            raise SettingsError(f"Cannot use {option('time_format', time_format)}. {error}") from None
    moments = found[0].cast(pa.timestamp("ns"))
    moments = moments if "%z" in time_format.lower() else _in_zone(moments, zone)
    return np.asarray(moments.cast(pa.int64()).fill_null(UNREADABLE))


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
    days, is_date = _days(parts["date"], texts, day_first, evidence)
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
    dates: pa.Array, texts: pa.Array, day_first: bool, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, and which dates exist."""
    coded = dates.dictionary_encode()
    readings = np.array([_readings(text) for text in coded.dictionary.to_pylist()], "datetime64[D]")
    sure, by_day, by_month, by_year = readings[np.asarray(coded.indices)].T
    has_day, has_month = ~np.isnat(by_day), ~np.isnat(by_month)
    evidence.note("open order", has_day | has_month)
    evidence.note("day first", has_day & ~has_month, texts)
    evidence.note("month first", has_month & ~has_day, texts)
    evidence.note("either first", has_day & has_month & (by_day != by_month), texts)
    tomorrow = np.datetime64("today") + np.timedelta64(1, "D")
    evidence.note("year first", (has_day | has_month) & (by_year <= tomorrow), texts)
    days = np.select([np.isnat(sure)], [by_day if day_first else by_month], sure)
    return days.astype(np.int64), ~np.isnat(days)


@lru_cache(2**16)
def _readings(text: str) -> list[date | None]:
    """Where the order is clear, and then with the day, the month and the year first."""
    if re.fullmatch(r"\d\d?-\d\d?-\d\d", text):  # 24-01-15 has its year at either end, as often as not
        return [None] * len(_READINGS)
    words = " ".join(re.findall(r"\d+|(?<![\da-z])[a-z]+", text))
    return [_parsed(words, formats) for formats in _READINGS]


def _parsed(words: str, formats: tuple[str, ...]) -> date | None:
    for each in formats:
        with suppress(ValueError):
            day = datetime.strptime(words, each).date()
            return day if 1678 < day.year < 2262 else None  # what 64 bits of nanoseconds can hold
    return None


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


def _is(texts: pa.Array, value: str) -> np.ndarray:
    return flags(pc.equal(texts, value))

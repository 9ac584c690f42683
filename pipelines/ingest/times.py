"""The time column as int64 ticks, and the choices that only the whole log can settle."""

import re
from decimal import Decimal
from numbers import Number
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clock import DAY, HOUR, SECOND, Clock
from ..errors import InputError
from .cells import Mark, all_digits, as_text, flags, matches, may_hold, plain_numbers, try_cast
from .dates import UNREADABLE, date_ticks, formatted_ticks, iso_ticks
from .evidence import Evidence
from .names import loose
from .settings import LogSettings, TimeUnit, option

UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "m": 60 * SECOND, "h": HOUR, "d": DAY}
UNITS |= {"steps": SECOND}
_EXCEL_1970 = 25569
_LARGEST = 9.2e18
_TELLING_ROWS = 10  # so many steps do not all spell dates by chance
# Unix times run from 1980 to where ticks overflow. The ranges are far apart, so any one row shows its unit.
_RANGES = {
    unit: (315532800 * SECOND / UNITS[unit], _LARGEST / UNITS[unit]) for unit in ("s", "ms", "us", "ns")
}
_RANGES["steps"] = (-_LARGEST / SECOND, _RANGES["s"][0])
_EXCEL_RANGE = (_EXCEL_1970 + 3652, _EXCEL_1970 + 36525)  # 1980 to 2070
_YEAR, _MONTH, _DAY = r"(19[7-9]|20\d)\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_COMPACT_DATE = rf"^{_YEAR}{_MONTH}{_DAY}(([01]\d|2[0-3])([0-5]\d){{1,2}})?$"
_DIGIT_DATES = {"%Y%m": _YEAR + _MONTH, "%y%m%d": rf"\d\d{_MONTH}{_DAY}"} | {
    order + code: pattern.replace("0", "0?", 1) + year  # a column of numbers has lost the first zero
    for order, pattern in {"%d%m": _DAY + _MONTH, "%m%d": _MONTH + _DAY}.items()
    for code, year in {"%y": r"\d\d", "%Y": _YEAR}.items()
}


def time_ticks(column: pa.Array, settings: LogSettings, mark: Mark, evidence: Evidence) -> np.ndarray:
    """`UNREADABLE` marks what is no time under these settings."""
    zone = settings.timezone or "UTC"
    texts = column if pa.types.is_timestamp(column.type) else as_text(column)
    if settings.time_format and not pa.types.is_temporal(column.type):
        ticks = formatted_ticks(texts, settings.time_format, zone)
        evidence.note("dates", ticks != UNREADABLE)
        return ticks
    if (iso := iso_ticks(texts, zone)) is not None:
        evidence.note("dates", iso != UNREADABLE)
        return np.full_like(iso, UNREADABLE) if settings.time_unit == "steps" else iso
    texts = as_text(texts)
    plain = texts if all_digits(texts) else _numbers_among(texts, mark)
    numeric = flags(plain.is_valid())
    if numeric.all():
        return _number_ticks(plain, settings, evidence)
    ticks = np.full(len(texts), UNREADABLE)
    dates = date_ticks(texts.filter(~numeric), zone, bool(settings.day_first), evidence)
    evidence.note("dates", dates != UNREADABLE)
    if settings.time_unit != "steps":
        ticks[~numeric] = dates
    if numeric.any():
        ticks[numeric] = _number_ticks(plain.drop_null(), settings, evidence)
    return ticks


def ticks_of(time: Any, settings: LogSettings, clock: Clock) -> int:
    """One time, as the log would write it or else as the clock takes it."""
    evidence, text = Evidence(), pa.array([str(time)])
    is_datetime = not isinstance(time, str | Number)
    [ticks] = [UNREADABLE] if is_datetime else time_ticks(text, settings, ".", evidence)
    if ticks != UNREADABLE and (settings.day_first is not None or not evidence["open order"]):
        return int(ticks)
    is_unix_time = evidence["s"] and settings.time_unit is None
    if str(time).isdecimal() and not is_unix_time:
        raise InputError(f"Cannot read the time {time!r}. Write it as the log does, or as in 2024-03-01.")
    return clock.ticks(time)


def _numbers_among(texts: pa.Array, mark: Mark) -> pa.Array:
    if may_hold(texts, ":") and matches(texts, r":|^$").all():
        return pa.nulls(len(texts), pa.string())
    plain = plain_numbers(texts, mark)
    # A spreadsheet shows 1700000012345 as 1.7E+12, and saves it so.
    return (
        pc.if_else(matches(plain, r"^\d(\.\d{1,5})?E\+1[1-9]$"), None, plain)
        if may_hold(texts, "E")
        else plain
    )


def _number_ticks(texts: pa.Array, settings: LogSettings, evidence: Evidence) -> np.ndarray:
    whole = try_cast(texts, pa.int64())
    values = np.asarray(texts.cast(pa.float64())) if whole is None else np.asarray(whole).astype(float)
    _survey_numbers(texts, values, evidence)
    unit, zone = settings.time_unit, settings.timezone or "UTC"
    if unit is None:
        return np.full(len(texts), UNREADABLE)
    if unit == "yyyymmdd":
        return date_ticks(texts, zone, False, Evidence())
    if unit == "excel":  # a double holds such a day to about a microsecond, so round to milliseconds
        fits = (values > 0) & (values < 1e5)
        moments = np.round((np.where(fits, values, 0) - _EXCEL_1970) * 86_400_000).astype("datetime64[ms]")
        return np.where(fits, iso_ticks(pa.array(moments), zone), UNREADABLE)  # type: ignore[arg-type]
    fits = np.abs(values) < _LARGEST / UNITS[unit]
    if whole is not None:
        return np.where(fits, np.asarray(whole) * UNITS[unit], UNREADABLE)
    return np.where(
        fits, _exact_product(pc.if_else(fits & (abs(values) > 1e-18), texts, "0"), UNITS[unit]), UNREADABLE
    )


def _exact_product(texts: pa.Array, factor: int) -> np.ndarray:
    """Through decimals: a double would move 1289241911.72836 by a hundred nanoseconds."""
    exact = try_cast(texts, pa.decimal128(38, 9))
    if exact is not None and factor == SECOND:  # the digits are the ticks already
        return np.asarray(exact.view(pa.decimal128(38, 0)).cast(pa.int64()))
    shortened = pc.replace_substring_regex(texts, r"(\.\d{25})\d+", r"\1")  # more digits would overflow
    exact = shortened.cast(pa.decimal256(45, 25), safe=False)
    product = pc.multiply(exact, pa.scalar(Decimal(factor), pa.decimal256(15, 0)))
    return np.asarray(pc.round(product, round_mode="half_to_even").cast(pa.int64()))


def _survey_numbers(texts: pa.Array, values: np.ndarray, evidence: Evidence) -> None:
    evidence.note("numbers", np.isfinite(values), texts)
    for unit, (low, high) in _RANGES.items():
        evidence.note(unit, (values >= low) & (values < high))
    if (serial := (values >= _EXCEL_RANGE[0]) & (values < _EXCEL_RANGE[1])).any():
        seconds = values[serial] * 86400
        on_a_second = abs(seconds - seconds.round()) < 0.002
        evidence.note("excel", serial)
        evidence.note("excel second", on_a_second)
        evidence.note("excel clock", on_a_second & (values[serial].round(5) != values[serial]))
    if any(((values >= 1.97e7 * scale) & (values < 2.1e7 * scale)).any() for scale in (1, 1e4, 1e6)):
        evidence.note("yyyymmdd", matches(texts, _COMPACT_DATE))
    for time_format, pattern in _DIGIT_DATES.items():
        if matches(texts[:100], f"^{pattern}$").any():
            evidence.note(time_format, matches(texts, f"^{pattern}$"))


def choose_unit(evidence: Evidence, column: str, among_dates: bool) -> TimeUnit | None:
    """What most of the log's numbers count; None where it has none, or only strays among its dates."""
    count = evidence["numbers"]
    if not count:
        return None
    is_date = "date" in loose(column) or loose(column) in ("day", "dt")
    if evidence["yyyymmdd"] > count * (0.5 if is_date else 0.99):
        return "yyyymmdd"
    has_clock = evidence["excel second"] == count and evidence["excel clock"]
    if evidence["excel"] > count / 2 and (is_date or has_clock or among_dates):
        return "excel"
    unit = max(_RANGES, key=lambda unit: evidence[unit])
    if among_dates and (unit == "steps" or not evidence[unit]):
        return None
    if sum(evidence[unit] for unit in _RANGES) < count / 2:
        raise InputError(
            f"Times such as {evidence.examples['numbers']} in the column {column!r} are neither Unix times "
            f"nor small steps. If their digits spell a date, add {option('time_format', 'FORMAT')}. If they count "
            f"from 1970, add {option('time_unit', 'UNIT')} (ns, us, ms, s, m, h or d)."
        )
    return cast(TimeUnit, unit)


def refuse_possible_dates(evidence: Evidence, column: str, is_start: bool) -> None:
    """Steps seldom begin near 45,000 or 240,304, though a later part of a log may well lie there."""
    such = f"Times such as {evidence.examples.get('numbers')} in the column {column!r} could be"
    otherwise = f"if they are, and otherwise {option('time_unit', 'steps')}."
    if is_start and evidence["excel"] == evidence["numbers"]:
        raise InputError(f"{such} a spreadsheet's dates. Add {option('time_unit', 'excel')} {otherwise}")
    formats = [each for each in _DIGIT_DATES if evidence[each] > 0.99 * evidence["numbers"]]
    if formats and (is_start or evidence["numbers"] >= _TELLING_ROWS):
        fixes = " or ".join(option("time_format", each) for each in formats)
        raise InputError(f"{such} dates (%y is the year, %m the month, %d the day). Add {fixes} {otherwise}")


def choose_day_first(evidence: Evidence, column: str) -> bool | None:
    examples = evidence.examples
    orders = [order for order in (True, False) if not evidence["month first" if order else "day first"]]
    fixes = " or ".join(option("day_first", order) for order in orders)
    if not orders:
        raise InputError(
            f"The column {column!r} has dates with the day first ({examples['day first']}) and with the month "
            f"first ({examples['month first']}), so 01/02 could be either. Export the dates as 2024-01-31."
        )
    if evidence["year first"] > 0.99 * evidence["open order"]:
        time_format = re.sub(r"\d+(\D)\d+(\D)\d+", r"%y\1%m\2%d", examples["year first"].strip(), count=1)
        time_format = re.sub(r"\d\d?:\d\d", "%H:%M", re.sub(r"\d\d?:\d\d:\d\d", "%H:%M:%S", time_format))
        raise InputError(
            f"Dates such as {examples['year first']} in the column {column!r} could have the year first. "
            f"Add {option('time_format', time_format)} if they do, and otherwise {fixes}."
        )
    if len(orders) == 2 and evidence["either first"]:
        raise InputError(
            f"No date in the column {column!r} shows whether {examples['either first']} has the day or the "
            f"month first. Add {fixes}."
        )
    return orders[0] if len(orders) == 1 else None

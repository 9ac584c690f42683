"""Times are int64 ticks from ingest on. A clock converts between ticks and what the log wrote."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

from .errors import InputError, SettingsError

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DURATIONS = {"s": SECOND, "m": 60 * SECOND, "h": HOUR, "d": DAY, "w": 7 * DAY}
DURATION_NAMES = {"day": DAY, "hour": HOUR, "minute": 60 * SECOND, "second": SECOND}
# Each with the share of it from which people use the word.
ROUGH_DURATIONS = (
    ("year", 365.25 * DAY, 0.92),
    ("month", 30.44 * DAY, 0.92),
    ("week", 7 * DAY, 0.95),
    ("day", DAY, 0.92),
    ("hour", HOUR, 0.85),
    ("minute", 60 * SECOND, 0.75),
)


@dataclass(frozen=True)
class Clock:
    """On a calendar clock, ticks are nanoseconds since 1970 UTC. Otherwise they count the log's own unit.

    Seconds and a log's own unit are both 10⁹ ticks, so parts of one log agree however they are read.
    """

    calendar: bool = True
    unit: int = SECOND  # ticks in one of the log's numbers
    zone: str = "UTC"  # of times written without an offset

    def ticks(self, time: Any) -> int:
        """A time written as in the log: a number, ISO text or a datetime."""
        if (number := _number(time)) is not None:
            ticks = round(number * self.unit)
        elif self.calendar:
            ticks = self._calendar_ticks(time)
        else:
            raise InputError(f"Cannot read the time {time!r}: this log counts in numbers, so give a number.")
        if abs(ticks) >= 2**63:
            raise InputError(f"The time {time!r} is out of range. Write it in the same unit as the log.")
        return ticks

    def duration(self, length: str | float) -> int:
        """Ticks in `7d`, `12h` or a number in the log's unit."""
        if (number := _number(length)) is not None and number >= 0:
            return round(number * self.unit)
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *([smhdw])", str(length).strip().lower())
        if not match:
            raise SettingsError(f"Cannot read the duration {length!r}. Write 7d, 12h, 30m or a number.")
        if not self.calendar:
            raise SettingsError(
                f"The duration {length!r} needs calendar times, but this log counts in its own unit. "
                "Give a number in that unit, or name the unit with --time-unit."
            )
        return round(Decimal(match[1]) * DURATIONS[match[2]])

    def written(self, ticks: int) -> str | float:
        """The time as ISO text or, without a calendar, as the log's number."""
        if not self.calendar:
            return int(ticks) / self.unit
        return (EPOCH + timedelta(microseconds=int(ticks) // 1000)).isoformat()

    def spoken(self, ticks: int) -> str:
        """A duration in words, such as `2 days`."""
        if not self.calendar:
            return f"{float(f'{ticks / self.unit:.3g}'):,.12g} time unit{'' if ticks == self.unit else 's'}"
        name = next((name for name, size in DURATION_NAMES.items() if ticks >= size), "second")
        count = round(ticks / DURATION_NAMES[name], 1)
        return f"{count:g} {name}{'' if count == 1 else 's'}"

    def ago(self, ticks: int) -> str:
        """As a person would say it, such as `an hour ago` or `3 months ago`."""
        if not self.calendar:
            return f"{self.spoken(round(float(f'{ticks / self.unit:.2g}') * self.unit))} ago"
        for name, size, least in ROUGH_DURATIONS:
            if ticks >= least * size:
                count = max(round(ticks / size), 1)
                return (
                    f"{count} {name}s ago" if count > 1 else f"{'an' if name == 'hour' else 'a'} {name} ago"
                )
        return "just now"

    def _calendar_ticks(self, time: Any) -> int:
        try:
            moment = datetime.fromisoformat(str(time).strip()) if not isinstance(time, datetime) else time
        except ValueError:
            raise InputError(
                f"Cannot read the time {time!r}. Give a number, a datetime or ISO text such as {date(2024, 3, 1)}."
            ) from None
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=ZoneInfo(self.zone))
        return (moment - EPOCH) // timedelta(microseconds=1) * 1000 + getattr(moment, "nanosecond", 0)


def require_span(first: int, last: int) -> None:
    """Differences of ticks must fit in 64 bits, with room for a horizon."""
    if int(last) - int(first) >= 2**62 + 2**61:
        raise InputError(
            "These times are too far apart: over 219 years, or 6.9 billion steps. "
            "Check the time column and its unit, or leave out the earliest events."
        )


def _number(value: Any) -> Decimal | None:
    """Read through text, as ingest does, so that 0.1 is the same tick in both."""
    if not isinstance(value, Real | Decimal | str):
        return None
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None

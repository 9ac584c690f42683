"""The rule that cuts a log into snapshots."""

import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clock import DAY, Clock
from ..errors import SettingsError
from .log import EventLog

CALENDAR_UNITS: dict[str, Literal["days", "weeks", "months"]] = {"d": "days", "w": "weeks", "mo": "months"}


@dataclass(frozen=True)
class Periods:
    """Days, weeks (from Monday) and months follow the calendar in `zone`. Ticks count from the first event."""

    length: int
    unit: Literal["events", "ticks", "days", "weeks", "months"]
    zone: str = "UTC"

    @classmethod
    def parse(cls, period: str | float, clock: Clock) -> Self:
        match = re.fullmatch(r"(\d{1,6}) *(d|w|mo)", str(period).strip().lower())
        if match and not clock.calendar:
            raise SettingsError(
                f"period={period!r} needs calendar times, but this log counts in its own unit. "
                "Give a number in that unit, or name the unit with --time-unit."
            )
        try:
            length = int(match[1]) if match else clock.duration(period)
        except SettingsError as error:
            raise SettingsError(f"{error} A period may also follow the calendar: 1d, 1w or 1mo.") from None
        if not 0 < length < 2**63:
            raise SettingsError(f"period={period!r} is out of range. Give a length such as 1d, 1w or 1mo.")
        return cls(length, CALENDAR_UNITS[match[2]] if match else "ticks", clock.zone)

    def number(self, log: EventLog, times: np.ndarray) -> np.ndarray:
        """The period of each time. It follows from earlier events alone, and no timestamp is divided."""
        if self.unit == "events":
            return log.position(times) // self.length
        if self.unit == "ticks":
            return (times - log.time[0]) // self.length
        local = pc.local_timestamp(pa.array(times, pa.timestamp("ns", self.zone))).to_numpy()
        if self.unit == "months":
            return local.astype("datetime64[M]").astype(np.int64) // self.length
        days = local.astype(np.int64) // DAY
        return (days if self.unit == "days" else (days + 3) // 7) // self.length  # day 0 was a Thursday


class PeriodIndex:
    """Where each snapshot starts in a log that grows."""

    def __init__(self, periods: Periods) -> None:
        self.periods = periods
        self._numbers = self.starts = np.empty(0, np.int64)  # of the periods that have events
        self._read = 0

    def follow(self, log: EventLog) -> Self:
        if self._read < len(log):
            numbers = self.periods.number(log, log.time[self._read :])
            changes = np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1]))
            numbers, first = np.unique(numbers[changes], return_index=True)
            new = ~np.isin(numbers, self._numbers[-1:])
            self._numbers = np.append(self._numbers, numbers[new])
            self.starts = np.append(self.starts, self._read + changes[first[new]])
            self._read = len(log)
        return self

    def window(self, position: int, steps: int) -> list[tuple[int, int]]:
        """The positions that bound the last `steps` snapshots before a position, oldest first.

        The last is the one that holds the newest event. A period without events is an empty snapshot.
        """
        last = int(np.searchsorted(self.starts, position)) - 1
        if last < 0:
            return [(0, 0)]
        first = max(last + 1 - steps, 0)
        if self.periods.unit != "events":  # a large timestamp skips numbers, but no time
            newest = self._numbers[last]
            wanted = np.arange(max(newest + 1 - steps, self._numbers[0]), newest + 1)
            starts = self.starts[np.searchsorted(self._numbers, wanted)].tolist()
        else:
            starts = self.starts[first : last + 1].tolist()
        return list(zip(starts, [*starts[1:], position], strict=True))

    def __len__(self) -> int:
        """Periods from the first event to the newest, empty ones included."""
        if self.periods.unit == "events" or not len(self.starts):
            return len(self.starts)
        return int(self._numbers[-1] - self._numbers[0]) + 1

"""Features of the time of day and the weekday, in UTC. Each is 1 where there is nothing to go by."""

from math import cos, pi
from typing import NamedTuple

import numpy as np

from ...clock import DAY
from ..compiled import inlined
from ..tallies import DAY_PARTS, WEEKDAYS, Stream, Tallies, calendar_columns


class CalendarAffinity(NamedTuple):
    calendar_day_part: float  # the lift of the target's events at this time of day, over all nodes' events
    calendar_weekday: float
    calendar_same_hour: float  # from 2 at the time of day of the pair's last event, to 0 twelve hours off


@inlined
def calendar_affinity(
    tallies: Tallies, stream: Stream, pair: np.record, target: int, time: int
) -> CalendarAffinity:
    counts, own, everyone = tallies.calendar, 0.0, 1.0
    for column in range(DAY_PARTS, DAY_PARTS + WEEKDAYS):
        own += counts[target, column] * (target != 0)
        everyone += counts[0, column]
    day_part, weekday = calendar_columns(time)
    same_hour = 1 + cos((time - pair.time) % DAY * (2 * pi / DAY)) if stream.calendar and pair.events else 1.0
    return CalendarAffinity(
        calendar_day_part=_lift(counts, target, day_part, own, everyone),
        calendar_weekday=_lift(counts, target, weekday, own, everyone),
        calendar_same_hour=same_hour,
    )


@inlined
def _lift(counts: np.ndarray, target: int, column: int, own: float, everyone: float) -> float:
    usual = counts[0, column] / everyone
    return (counts[target, column] + 1) / (own * usual + 1) if own else 1.0

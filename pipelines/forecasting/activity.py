"""A source's own past as faded counts and ages. They are read from its events, so there is no state to keep."""

from math import exp
from typing import NamedTuple

import numpy as np

from ..graph import History
from ..jit import jit

SCALES, SCALE_RATIO = 10, 4
# What is counted, and how many such things there are. An occasion is a distinct time. A visit is like an active day
# without the midnight: an event counts by its gap to the next, up to one for a gap of a visit's length.
VISITS, GOAL_VISITS, GOAL_EVENTS, OCCASIONS, RECEIVED, GAINS, LOSSES, COUNTS = range(8)
# Whose age is taken.
LAST, LAST_GOAL, LAST_RECEIVED, EARLIER_GOAL_VISIT, FIRST, AGES = range(6)


class Activity(NamedTuple):
    counts: (
        np.ndarray
    )  # [Q, COUNTS, SCALES]: Σ amount · exp(−age / scale), each scale a quarter of the one before
    ages: np.ndarray  # [Q, AGES] in ticks, infinite for never
    observed: (
        np.ndarray
    )  # [Q] ticks that the counts cover: since the log began, unless the walk was cut short


def scales_from(longest: float) -> np.ndarray:
    return longest / SCALE_RATIO ** np.arange(SCALES)


def read_activity(
    history: History,
    undirected: bool,
    sources: np.ndarray,
    times: np.ndarray,
    longest: float,
    visit: float,
    most: int,
) -> Activity:
    """From each source's latest `most` events before its time."""
    log, times = history.log, np.require(times, np.int64, ["C", "W"])
    newest, earlier = history.slot_lists(sources, log.position(times))
    activity = Activity(
        np.zeros((len(sources), COUNTS, SCALES)),
        np.full((len(sources), AGES), np.inf),
        np.maximum(times - (log.time[0] if len(log) else times), 1.0),
    )
    events = log.ends, log.time, log.goal, log.value
    _walk(*events, undirected, earlier, newest, times, float(longest), float(visit), most, *activity)
    return activity


@jit
def _walk(
    ends: np.ndarray,
    time: np.ndarray,
    goal: np.ndarray,
    value: np.ndarray,
    undirected: bool,
    earlier: np.ndarray,
    newest: np.ndarray,
    times: np.ndarray,
    longest: float,
    visit: float,
    most: int,
    counts: np.ndarray,
    ages: np.ndarray,
    observed: np.ndarray,
) -> None:
    amounts = np.zeros(COUNTS)  # of one occasion, so that a basket is faded once
    for query in range(len(newest)):
        slot, read, own = newest[query], 0, ages[query]
        next_acted = next_goal = -np.inf
        while slot >= 0 and read < most:
            now = time[slot >> 1]
            age = float(times[query] - now)
            amounts[:] = 0
            while slot >= 0 and time[slot >> 1] == now:
                event = slot >> 1
                if slot & 1 == 0 or (undirected and ends[event, 0] != ends[event, 1]):
                    amounts[OCCASIONS] = 1
                    if goal[event]:
                        amounts[GOAL_EVENTS] += 1
                        amounts[GAINS if value[event] > 0 else LOSSES] += abs(value[event])
                elif not undirected:
                    amounts[RECEIVED] = 1
                slot, read = earlier[slot], read + 1
            if amounts[OCCASIONS]:
                amounts[VISITS], next_acted = min((age - next_acted) / visit, 1.0), age
                own[LAST] = min(own[LAST], age)
            if amounts[GOAL_EVENTS]:
                amounts[GOAL_VISITS], next_goal = min((age - next_goal) / visit, 1.0), age
                own[LAST_GOAL] = min(own[LAST_GOAL], age)
                if age >= own[LAST_GOAL] + visit:
                    own[EARLIER_GOAL_VISIT] = min(own[EARLIER_GOAL_VISIT], age)
            if amounts[RECEIVED]:
                own[LAST_RECEIVED] = min(own[LAST_RECEIVED], age)
            own[FIRST] = age
            left = exp(-age / longest)
            for scale in range(SCALES):
                for count in range(COUNTS):
                    counts[query, count, scale] += left * amounts[count]
                left = (left * left) ** 2
                if left < 1e-9:
                    break
        if slot >= 0:
            observed[query] = own[FIRST]

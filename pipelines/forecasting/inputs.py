"""What the forecaster reads of a source. Times count in horizons, and amounts in their typical size."""

from typing import NamedTuple

import numpy as np

from ..clock import DAY
from ..graph import EventLog, History, Schema
from .activity import (
    AGES,
    FIRST,
    GAINS,
    GOAL_EVENTS,
    GOAL_VISITS,
    LAST_GOAL,
    LOSSES,
    RECEIVED,
    SCALES,
    VISITS,
    read_activity,
    scales_from,
)

MOST_EVENTS = 8192  # of one source
VISITS_IN_HORIZON = 7
SHORTEST_SCALE, PACE_SCALE = 1 / 30, 8  # horizons
WEEK, SEASONS = 7 * DAY, 4
COUNTED = (VISITS, GOAL_VISITS, GOAL_EVENTS, RECEIVED, GAINS, LOSSES)
AMOUNTS = (GOAL_EVENTS, GAINS, LOSSES)  # what is forecast, in the order of `Outcomes`
GUESSES = 4
WIDTH = len(COUNTED) * SCALES + AGES + 2
RECENCY_LIMITS = (1, 4)  # horizons since the last goal event: recent, lapsing, and then dormant


class Inputs(NamedTuple):
    features: np.ndarray  # [Q, WIDTH]
    guesses: np.ndarray  # [Q, AMOUNTS, GUESSES]: simple guesses at each amount, which the forecaster mixes
    recency: np.ndarray  # [Q]: the source's group under RECENCY_LIMITS


def forecast_inputs(
    history: History, schema: Schema, horizon: int, unit: float, sources: np.ndarray, times: np.ndarray
) -> Inputs:
    longest = max(2.0 * schema.span, 16.0 * horizon)
    scales, visit = scales_from(longest), horizon / VISITS_IN_HORIZON
    counts, ages, observed = read_activity(
        history, schema.undirected, sources, times, longest, visit, MOST_EVENTS
    )
    counts[:, [GAINS, LOSSES]] /= unit
    ages = ages / horizon
    # A young log has had less time to fill the long scales.
    filled = counts / -np.expm1(-np.maximum(observed, horizon)[:, None, None] / scales)
    faded = np.log1p(4 * filled[:, COUNTED]) * (scales > SHORTEST_SCALE * horizon)
    tenure = np.nan_to_num(ages[:, FIRST], posinf=0)
    features = [
        faded.reshape(len(sources), -1),
        np.log1p(longest / horizon / (ages + SHORTEST_SCALE)),
        3 * tenure * horizon / observed,
        seasonal_index(history.log, times, horizon) if has_seasons(schema, horizon) else 0 * tenure,
    ]
    pace = np.abs(np.log(scales / (PACE_SCALE * horizon))).argmin()
    amounts = counts[:, AMOUNTS, 0]
    guesses = [
        np.ones_like(amounts),
        filled[:, AMOUNTS, pace] * horizon / scales[pace],
        amounts / (tenure[:, None] + 1),
        amounts / (counts[:, [GOAL_VISITS], 0] + 0.1),
    ]
    return Inputs(
        np.column_stack(features).astype(np.float32),
        np.stack(guesses, 2).astype(np.float32),
        np.searchsorted(RECENCY_LIMITS, ages[:, LAST_GOAL]),
    )


def has_seasons(schema: Schema, horizon: int) -> bool:
    return schema.clock.calendar and horizon < WEEK


def seasonal_index(log: EventLog, times: np.ndarray, horizon: int) -> np.ndarray:
    """The log of how much busier than usual the same period was in the last few weeks."""
    moments, rows = np.unique(times, return_inverse=True)
    starts = moments[:, None] - WEEK * np.arange(1, SEASONS + 1)
    whole = starts >= (log.time[0] if len(log) else 0)
    same, weekly = (
        ((log.position(starts + length) - log.position(starts)) * whole).sum(1) for length in (horizon, WEEK)
    )
    usual = weekly * (horizon / WEEK)
    return np.log((same + 0.02 * usual + 1) / (1.02 * usual + 1))[rows]

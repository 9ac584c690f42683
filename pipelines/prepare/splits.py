"""Where a log divides into training, validation and test events. No cut falls inside a timestamp."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..graph import Dataset, EventLog
from ..ingest.event_file import EventSource
from .dataset import fit_schema, history_under

EVENTS_PER_HELD_OUT_PART = 10
TEST_HORIZONS, FEWEST_TEST_EVENTS = 4, 1000
TEST_SHARE, LARGEST_WINDOW = 0.15, 0.25


class Split(NamedTuple):
    train_stop: int
    validation_stop: int


def split(dataset: Dataset, log: EventSource, stops: Split) -> Dataset:
    """`dataset` is the whole of `log`. The result takes its scales from the training events alone."""
    if stops.train_stop == len(log):
        return dataset
    schema = fit_schema(log, dataset.history.nodes, dataset.history.log.ends, *stops)
    schema = schema.model_copy(update={"horizon": dataset.schema.horizon})
    return Dataset(history_under(schema, dataset, log), schema, *stops)


def backtest_split(log: EventLog, horizon: int, validation: float, test: float | None = None) -> Split:
    """The test is the last few horizons, and validation no longer than that; or each is a share of the events."""
    if test is None and (window := _window_share(log, horizon)):
        return split_by_shares(log, min(validation, window), window)
    return split_by_shares(log, validation, test or TEST_SHARE)


def latest_start(log: EventLog, horizon: int) -> int:
    """About where a backtest's test events would start, however short the log is."""
    return int(log.position(log.time[int((1 - (_window_share(log, horizon) or TEST_SHARE)) * len(log))]))


def split_by_shares(log: EventLog, validation: float, test: float = 0.0) -> Split:
    """At the changes of time nearest to the shares, such that no part is empty."""
    held_out, cuts = (validation > 0) + (test > 0), np.flatnonzero(np.diff(log.time)) + 1
    if len(cuts) < held_out or len(log) < EVENTS_PER_HELD_OUT_PART * held_out:
        raise InputError(
            f"The log is too short to split: it has {len(log)} events at {len(cuts) + 1} distinct times, and needs "
            f"at least {EVENTS_PER_HELD_OUT_PART * held_out} events at {held_out + 1} times. "
            f"Give a longer log{'' if test else ', or set validation=0'}."
        )

    def nearest(options: np.ndarray, share: float) -> int:
        return int(options[np.abs(options - round(share * len(log))).argmin()])

    validation_stop = nearest(cuts[held_out - 1 :], 1 - test) if test else len(log)
    train_stop = (
        nearest(cuts[cuts < validation_stop], 1 - test - validation) if validation else validation_stop
    )
    stops = Split(train_stop, validation_stop)
    for name, goals in zip(("training", "validation", "test"), np.split(log.goal, stops), strict=True):
        if len(goals) and not goals.any():
            raise InputError(f"No {name} event meets the goal. Widen the goal, or give a longer log.")
    return stops


def _window_share(log: EventLog, horizon: int) -> float | None:
    """A quiet end is reached past, for enough events to judge by. None if that would leave too few to learn from."""
    goals = np.flatnonzero(log.goal)
    if not horizon or len(goals) < FEWEST_TEST_EVENTS / TEST_SHARE:
        return None
    start = log.position(max(int(log.time[-1]) - TEST_HORIZONS * horizon, int(log.time[0])))
    share = 1 - min(int(start), int(goals[-FEWEST_TEST_EVENTS])) / len(log)
    return share if share <= LARGEST_WINDOW else None

"""A source that has just picked some targets, as far as one answer is concerned."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from ..graph import UNKNOWN, EventLog
from ..training.model import Model

MOST_PICKS = 1000
LATEST_EVENTS = 1000


@contextmanager
def having_picked(model: Model, source: int, picks: np.ndarray, time: int) -> Iterator[tuple[int, int]]:
    """Gives the source's number, which a stranger borrows, and the time just after the picks, which start at `time`."""
    history, schema = model.history, model.schema
    if not len(picks):
        yield source, time
        return
    latest = history.log[-LATEST_EVENTS:]
    kind = np.bincount(latest.kind[latest.goal], minlength=1).argmax()
    times = time + np.arange(len(picks)) * schema.step
    with history.nodes.visitor() if source == UNKNOWN else nullcontext(source) as node:
        events = EventLog(
            ends=np.column_stack([np.full(len(picks), node, np.int32), picks]),
            time=times,
            kind=np.full(len(picks), kind, np.int16),
            goal=np.ones(len(picks), bool),
            features=np.zeros((len(picks), schema.event_scaler.width), np.float32),  # the mean
            value=np.zeros(len(picks), np.float32),
        )
        with model.supposing(events):
            yield node, int(times[-1]) + schema.step

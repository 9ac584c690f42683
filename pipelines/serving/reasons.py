"""A few words on what in the history speaks for each recommendation. They name no other node."""

import numpy as np

from ..models.base import Model
from ..signals.features import COLUMN

SOURCES_AT_ONCE = 4096
USED = (
    "pair_events",
    "pair_closeness",
    "reverse_closeness",
    "follows_last",
    "two_steps_count",
    "three_steps_count",
    "target_in_partners",
)
SIMILAR_PATHS = 3


def explain(model: Model, sources: np.ndarray, targets: np.ndarray, time: int) -> list[str]:
    """For each entry of `targets` [sources, k] that is not padding, row by row."""
    columns, texts = [COLUMN[name] for name in USED], []
    for first in range(0, len(sources) if targets.size else 0, SOURCES_AT_ONCE):
        some = targets[first : first + SOURCES_AT_ONCE]
        features = model.signals.features(
            sources[first : first + SOURCES_AT_ONCE], some, np.full(len(some), time)
        )
        texts += [_reason(model, *facts) for facts in features[some != 0][:, columns].tolist()]
    return texts


def _reason(
    model: Model,
    events: float,
    out: float,
    back: float,
    follows: float,
    mutual: float,
    similar: float,
    pickers: float,
) -> str:
    if back > out:
        return f"heard from them {_ago(model, back)}"
    if events:
        return f"{_counted(events, 'time')} before, last {_ago(model, out)}"
    if follows > 1:
        return f"followed their latest pick {_counted(follows, 'time')}"
    if mutual:
        return f"{_counted(mutual, 'partner')} in common"
    if similar >= SIMILAR_PATHS:
        return "picked by others with similar histories"
    return f"picked by {_counted(pickers, 'other')}" if pickers else "active in the log"


def _ago(model: Model, closeness: float) -> str:
    ticks = model.signals.ticks_ago(closeness)
    return f"{model.schema.clock.spoken(ticks)} ago" if ticks > model.schema.step // 1000 + 1 else "just now"


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"

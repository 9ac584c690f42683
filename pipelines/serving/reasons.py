"""A few words on what in the history speaks for each recommendation. They name no other node."""

import numpy as np

from ..cores import on_all_cores
from ..graph.arrays import slices
from ..models.base import Model
from ..signals.features import COLUMN

PAIRS_AT_ONCE = 8192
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
    columns = [COLUMN[name] for name in USED]

    def reasons(part: slice) -> list[str]:
        some = targets[part]
        features = model.signals.features(sources[part], some, np.full(len(some), time))
        return [_reason(model, *facts) for facts in features[..., columns][some != 0].tolist()]

    parts = slices(len(sources), max(PAIRS_AT_ONCE // targets.shape[1], 1)) if targets.size else []
    return [text for texts in on_all_cores(reasons, parts) for text in texts]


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

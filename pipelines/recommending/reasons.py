"""A few words on what in the history speaks for each recommendation. They name no other node."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..cores import on_all_cores
from ..graph import Schema
from ..graph.arrays import slices
from ..signals.features import COLUMN
from ..signals.tallies import scales
from ..training.model import Model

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
UNKNOWN_SOURCE = "unknown source; "


def explain(model: Model, sources: np.ndarray, targets: np.ndarray, time: int) -> list[str]:
    """For each entry of `targets` [sources, k] that is not padding, row by row."""
    columns = [COLUMN[name] for name in USED]
    ago = _timing(model.schema)

    def reasons(part: slice) -> list[str]:
        some = targets[part]
        features = model.signals.features(sources[part], some, np.full(len(some), time))
        return [_reason(ago, *facts) for facts in features[..., columns][some != 0].tolist()]

    parts = slices(len(sources), max(PAIRS_AT_ONCE // targets.shape[1], 1)) if targets.size else []
    texts = [text for texts in on_all_cores(reasons, parts) for text in texts]
    known = model.history.is_known(sources, len(model.history))
    for row in np.flatnonzero(~known[np.nonzero(targets)[0]]):
        texts[row] = UNKNOWN_SOURCE + texts[row]
    return texts


def _reason(
    ago: Callable[[float], str],
    events: float,
    out: float,
    back: float,
    follows: float,
    mutual: float,
    similar: float,
    pickers: float,
) -> str:
    if back > out:
        return f"heard from them {ago(back)}"
    if events:
        return f"{_counted(events, 'time')} before, last {ago(out)}"
    if follows > 1:
        return f"followed their latest pick {_counted(follows, 'time')}"
    if mutual:
        return f"{_counted(mutual, 'partner')} in common"
    if similar >= SIMILAR_PATHS:
        return "picked by others with similar histories"
    return f"picked by {_counted(pickers, 'other')}" if pickers else "active in the log"


def _timing(schema: Schema) -> Callable[[float], str]:
    """Puts a closeness feature into words. It holds the time to seven digits."""
    (long_ago, instant, _), spoken, blink = scales(schema), schema.clock.spoken, schema.step // 1000 + 1

    def ago(closeness: float) -> str:
        ticks = round(long_ago / closeness - instant)
        return f"{spoken(ticks)} ago" if ticks > blink else "just now"

    return ago


@lru_cache(4096)
def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"

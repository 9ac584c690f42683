"""A few words on what in the history speaks for each recommendation. They name no other node."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..cores import on_all_cores
from ..graph import Schema
from ..graph.arrays import slices
from ..signals.features import COLUMN
from ..signals.features.likeness import SCALE
from ..signals.tallies import scales
from ..training.abilities import ExplainsScores
from ..training.model import Model

PAIRS_AT_ONCE = 8192
SIMILAR_PATHS = 3
CLOSE_TOGETHER = 1.0  # of `window_after_fast`: about one recent partner with a few counts
ALIKE = SCALE * 0.35**0.5  # a cosine of 0.35
TYPICAL = 1.5  # the log of how many times likelier the encoder finds the target
UNKNOWN_SOURCE = "unknown source; "


class Facts(NamedTuple):
    """All but the last two are features of these names."""

    pair_events: float
    pair_closeness: float
    reverse_closeness: float
    follows_last: float
    two_steps_count: float
    three_steps_count: float
    window_after_fast: float
    target_in_partners: float
    target_out_partners: float
    likeness: float  # to the most alike of the latest partners, averaged over the fields
    affinity: float


def explain(model: Model, sources: np.ndarray, targets: np.ndarray, time: int) -> list[str]:
    """For each entry of `targets` [sources, k] that is not padding, row by row."""
    named = [COLUMN[name] for name in Facts._fields[:-2]]
    alike = [column for column, name in enumerate(model.signals.columns) if name.startswith("like_best[")]
    ago = _timing(model.schema)

    def reasons(part: slice) -> list[str]:
        some = targets[part]
        query = sources[part], some, np.full(len(some), time)
        features = model.signals.features(*query)
        # Models of formats 1 and 2 never learned from the window, and keep the reasons that they gave.
        features[..., COLUMN["window_after_fast"]] *= model.schema.has_catalogue
        likeness = features[..., alike].sum(2) / max(len(alike), 1)
        affinity = model.affinities(*query) if isinstance(model, ExplainsScores) else np.zeros_like(likeness)
        facts = np.dstack([features[..., named], likeness, affinity])
        return [_reason(ago, Facts._make(row)) for row in facts[some != 0].tolist()]

    parts = slices(len(sources), max(PAIRS_AT_ONCE // targets.shape[1], 1)) if targets.size else []
    texts = [text for texts in on_all_cores(reasons, parts) for text in texts]
    known = model.history.is_known(sources, len(model.history))
    for row in np.flatnonzero(~known[np.nonzero(targets)[0]]):
        texts[row] = UNKNOWN_SOURCE + texts[row]
    return texts


def _reason(ago: Callable[[float], str], facts: Facts) -> str:
    if facts.reverse_closeness > facts.pair_closeness:
        return f"heard from them {ago(facts.reverse_closeness)}"
    if facts.pair_events == 1:
        return f"once before, {ago(facts.pair_closeness)}"
    if facts.pair_events:
        return f"{_times(facts.pair_events)} before, last {ago(facts.pair_closeness)}"
    if not facts.target_in_partners and not facts.target_out_partners:
        return "new, and like one of their latest picks" if facts.likeness > ALIKE else "new in the catalogue"
    if facts.follows_last > 1:
        return f"followed their latest pick {_times(facts.follows_last)}"
    if facts.two_steps_count:
        return f"{_counted(facts.two_steps_count, 'partner')} in common"
    if facts.likeness > ALIKE:
        return "like one of their latest picks"
    if facts.window_after_fast > CLOSE_TOGETHER:
        return "often picked soon after their latest picks"
    if facts.affinity > TYPICAL:
        return "typical after a history like theirs"
    if facts.three_steps_count >= SIMILAR_PATHS:
        return "picked by others with similar histories"
    pickers = facts.target_in_partners
    return f"picked by {_counted(pickers, 'other')}" if pickers else "active in the log"


def _timing(schema: Schema) -> Callable[[float], str]:
    """Puts a closeness feature into words. It holds the time to seven digits."""
    (long_ago, instant, _), blink = scales(schema), schema.step // 1000 + 1

    def ago(closeness: float) -> str:
        ticks = round(long_ago / closeness - instant)
        return schema.clock.ago(ticks) if ticks > blink else "just now"

    return ago


def _times(count: float) -> str:
    return "twice" if count == 2 else _counted(count, "time")


@lru_cache(4096)
def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"

"""The likeliest sources for each target."""

from collections.abc import Iterator

import numpy as np

from ..graph import UNKNOWN
from ..graph.arrays import distinct, slices
from ..signals.related import related
from ..training.model import Model
from .lists import best_of_rows
from .policy import Policy

MOST_RANKED_WHOLE = 20_000  # sources
TARGETS_AT_ONCE = 64
OWN_EVENTS, RELATED, EVENTS_OF_RELATED, BUSIEST, LATEST_EVENTS = 8000, 30, 200, 4000, 200_000

Audience = tuple[np.ndarray, np.ndarray]  # sources and their scores, best first


def audiences(
    model: Model, policy: Policy, among: np.ndarray, targets: np.ndarray, time: int, k: int, step: int
) -> Iterator[Audience | None]:
    """One for each target, from the sources `among` the allowed. None marks a pause, after every `step` pairs."""
    is_whole = np.count_nonzero(among) <= MOST_RANKED_WHOLE
    for group in slices(len(targets), TARGETS_AT_ONCE if is_whole else 1):
        candidates = [
            _candidates(model, target, among & policy.open_sources(target, time), k)
            for target in targets[group]
        ]
        sources = distinct(np.concatenate(candidates)).astype(np.int32)
        scores = np.empty((len(sources), len(candidates)), np.float32)
        for part in slices(len(sources), max(step // (len(candidates) + 16), 1)):
            scores[part] = model.score_all(sources[part], targets[group], time, ahead=True)
            yield None
        for own, column in zip(candidates, scores.T, strict=True):
            values = column[np.searchsorted(sources, own)]
            best, _ = best_of_rows(np.zeros(len(own)), values, k)
            yield own[best], values[best]


def _candidates(model: Model, target: int, is_open: np.ndarray, k: int) -> np.ndarray:
    """All who are open or, where those are many: who met the target, who met its like, and who is busy now."""
    if np.count_nonzero(is_open) <= max(MOST_RANKED_WHOLE, k):
        return np.flatnonzero(is_open)
    history = model.history
    _, others, scores = related(
        model.signals, np.array([target], np.int32), history.nodes.are_targets(), RELATED
    )
    alike = others[np.argsort(-scores, kind="stable")[:RELATED]]
    slots = np.append(
        history.slots_of(target, len(history), OWN_EVENTS),
        history.latest(alike, len(history), EVENTS_OF_RELATED),
    )
    latest = history.log[-LATEST_EVENTS:]
    acting = latest.slot_nodes if model.schema.undirected else latest.source
    busy = (np.bincount(acting, np.linspace(0.1, 1, len(acting)), len(is_open)) + 1) * is_open
    busy[UNKNOWN], count = 0, min(max(BUSIEST, k), len(busy) - 1)
    found = np.append(history.log.slot_nodes[slots[slots >= 0] ^ 1], np.argpartition(-busy, count)[:count])
    return distinct(found[is_open[found]])

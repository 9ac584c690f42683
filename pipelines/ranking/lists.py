"""The best k eligible targets for each source."""

from typing import Protocol

import numpy as np

from .eligibility import Policy

SCORES_AT_ONCE = 4_000_000


class Scorer(Protocol):
    """The part of the model contract that baselines meet too."""

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray: ...

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray: ...


def top_k(
    scorer: Scorer, policy: Policy, sources: np.ndarray, time: int, k: int, ahead: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Targets and scores [sources, at most k], best first. A short list is padded with UNKNOWN."""
    position = int(policy.history.log.position(time))
    eligible = policy.targets(position)
    width = min(k, len(eligible))
    targets, scores = np.zeros((len(sources), width), np.int32), np.zeros((len(sources), width), np.float32)
    if not width:
        return targets, scores
    chunk = max(SCORES_AT_ONCE // len(eligible), 1)
    for first in range(0, len(sources), chunk):
        rows = scorer.score_all(sources[first : first + chunk], eligible, time, ahead)
        for row, values in enumerate(rows, first):
            values[places(eligible, policy.barred(sources[row], position))] = -np.inf
            best = _best_first(values, width)
            targets[row, : len(best)], scores[row, : len(best)] = eligible[best], values[best]
    return targets, scores


def places(ordered: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Where in `ordered` those of `nodes` stand that are in it."""
    found = np.searchsorted(ordered, nodes)
    inside = found < len(ordered)
    return found[inside][ordered[found[inside]] == nodes[inside]]


def _best_first(values: np.ndarray, k: int) -> np.ndarray:
    """Ties go to the node seen first, so that a list is the same every time."""
    contenders = np.flatnonzero((values >= np.partition(values, -k)[-k]) & (values > -np.inf))
    return contenders[np.argsort(-values[contenders], kind="stable")[:k]]

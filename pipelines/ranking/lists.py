"""The best k eligible targets for each source."""

from typing import Any, Protocol

import numpy as np

from ..graph import UNKNOWN
from .eligibility import Policy

SCORES_AT_ONCE = 4_000_000
SHORTLISTS_AT_ONCE = 512

Lists = tuple[np.ndarray, np.ndarray]


class Scorer(Protocol):
    """The part of the model contract that baselines meet too."""

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray: ...

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray: ...


def retrieves(scorer: Scorer, targets: int) -> bool:
    """Whether this many targets are too many to rank whole. Only models have a limit."""
    return targets > getattr(scorer, "ranks_whole", np.inf)


def top_k(scorer: Any, policy: Policy, sources: np.ndarray, time: int, k: int, ahead: bool) -> Lists:
    """Targets and scores [sources, at most k], best first. A short list is padded with UNKNOWN."""
    position = int(policy.history.log.position(time))
    eligible = policy.targets(position)
    k = min(k, len(eligible))
    targets, scores = np.zeros((len(sources), k), np.int32), np.zeros((len(sources), k), np.float32)
    if not k:
        return targets, scores
    if retrieves(scorer, len(eligible)):
        for rows in _chunks(np.arange(len(sources)), SHORTLISTS_AT_ONCE):
            shortlists = scorer.shortlist(sources[rows], time)
            values = scorer.score(sources[rows], shortlists, np.full(len(rows), time), ahead)
            values[~policy.listed[shortlists]] = -np.inf
            for row, shortlist, own in zip(rows, shortlists, values, strict=True):
                own[places(shortlist, policy.barred(sources[row], position))] = -np.inf
                _fill(targets[row], scores[row], shortlist, own)
    # Whole ranking also serves any source whose candidates were too few for a full list.
    for rows in _chunks(np.flatnonzero(targets[:, -1] == UNKNOWN), max(SCORES_AT_ONCE // len(eligible), 1)):
        for row, own in zip(rows, scorer.score_all(sources[rows], eligible, time, ahead), strict=True):
            own[places(eligible, policy.barred(sources[row], position))] = -np.inf
            _fill(targets[row], scores[row], eligible, own)
    return targets, scores


def places(ordered: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Where in `ordered` those of `nodes` stand that are in it."""
    found = np.searchsorted(ordered, nodes)
    inside = found < len(ordered)
    return found[inside][ordered[found[inside]] == nodes[inside]]


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def _fill(targets: np.ndarray, scores: np.ndarray, candidates: np.ndarray, values: np.ndarray) -> None:
    """Ties go to the earlier candidate, so that a list is the same every time."""
    k = min(len(targets), len(values))
    contenders = np.flatnonzero((values >= np.partition(values, -k)[-k]) & (values > -np.inf))
    best = contenders[np.argsort(-values[contenders], kind="stable")[:k]]
    targets[: len(best)], scores[: len(best)] = candidates[best], values[best]

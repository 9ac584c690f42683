"""The best k eligible targets for each source."""

from typing import Protocol, TypeGuard

import numpy as np

from ..graph import UNKNOWN
from ..graph.arrays import slices
from .eligibility import Policy

SCORES_AT_ONCE = 4_000_000
SHORTLISTS_AT_ONCE = 8192
MOST_RANKED_WHOLE = 4000  # targets
MOST_PAIRS = 200_000_000  # of all nodes with all targets

Lists = tuple[np.ndarray, np.ndarray]


class Scorer(Protocol):
    """The part of the model contract that baselines meet too."""

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray: ...

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray: ...


class Retriever(Scorer, Protocol):
    def shortlist(self, sources: np.ndarray, time: int) -> np.ndarray: ...


def retrieves(scorer: Scorer, policy: Policy, position: int) -> TypeGuard[Retriever]:
    """Whether the targets are too many to rank whole. It does not depend on how many sources ask."""
    most = MOST_RANKED_WHOLE
    if policy.rules.allow is None:  # few of the candidates may be on an allow list
        most = min(most, max(MOST_PAIRS // len(policy.history.nodes), most // 4))
    return hasattr(scorer, "shortlist") and policy.count_targets(position, most + 1) > most


def top_k(scorer: Scorer, policy: Policy, sources: np.ndarray, time: int, k: int, ahead: bool) -> Lists:
    """Targets and scores [sources, at most k], best first. A short list is padded with UNKNOWN."""
    position = int(policy.history.log.position(time))
    k = policy.count_targets(position, k)
    targets, scores = np.zeros((len(sources), k), np.int32), np.zeros((len(sources), k), np.float32)
    if not k:
        return targets, scores
    if retrieves(scorer, policy, position):
        for part in slices(len(sources), SHORTLISTS_AT_ONCE):
            shortlists = scorer.shortlist(sources[part], time)
            values = scorer.score(sources[part], shortlists, np.full(len(shortlists), time), ahead)
            values[policy.closed(sources[part], shortlists, position)] = -np.inf
            targets[part], scores[part] = _best(shortlists, values, k)
    # Whole ranking also serves any source whose candidates were too few for a full list.
    if len(short := np.flatnonzero(targets[:, -1] == UNKNOWN)):
        eligible = policy.targets(position)
        for part in slices(len(short), max(SCORES_AT_ONCE // len(eligible), 1)):
            rows = short[part]
            values = scorer.score_all(sources[rows], eligible, time, ahead)
            candidates = np.broadcast_to(eligible, values.shape)
            values[policy.closed(sources[rows], candidates, position)] = -np.inf
            targets[rows], scores[rows] = _best(candidates, values, k)
    return targets, scores


def _best(candidates: np.ndarray, values: np.ndarray, k: int) -> Lists:
    """Ties go to the earlier candidate, so that a list is the same every time."""
    targets, scores = np.zeros((len(values), k), np.int32), np.zeros((len(values), k), np.float32)
    last = max(values.shape[1] - k, 0)
    lowest = np.partition(values, last)[:, last, None]
    tied = (values == lowest) & (lowest > -np.inf)
    rows, columns = np.nonzero((values > lowest) | (tied & (tied.cumsum(1, np.int32) <= k)))
    columns = columns[np.lexsort([-values[rows, columns], rows])]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    rows, columns, ranks = rows[ranks < k], columns[ranks < k], ranks[ranks < k]
    targets[rows, ranks], scores[rows, ranks] = candidates[rows, columns], values[rows, columns]
    return targets, scores

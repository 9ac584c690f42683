"""The best k eligible targets for each source."""

from collections.abc import Iterator
from typing import Any, Protocol, TypeGuard

import numpy as np

from ..graph import UNKNOWN, History
from ..graph.arrays import distinct, slices
from ..training.model import Model
from .policy import Policy
from .reasons import Witness

SCORES_AT_ONCE = 4_000_000
SHORTLISTS_AT_ONCE = 8192
SESSION_EVENTS = 1000  # the latest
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
    def shortlist(
        self, sources: np.ndarray, time: Any, among: np.ndarray, repeats: bool, k: int, ahead: bool
    ) -> np.ndarray: ...


def retrieves(scorer: Scorer, policy: Policy, position: int) -> TypeGuard[Retriever]:
    """Whether the targets are too many to rank whole. It does not depend on how many sources ask."""
    most = np.clip(MOST_PAIRS // len(policy.listed), MOST_RANKED_WHOLE // 4, MOST_RANKED_WHOLE)
    return hasattr(scorer, "shortlist") and np.count_nonzero(policy.open_at(position)) > most


def sifts(scorer: Scorer, policy: Policy, position: int, k: int, ahead: bool) -> TypeGuard[Model]:
    """Whether the scorer has a sieve for such lists. `not_within` may close all that it lets through."""
    if not isinstance(scorer, Model) or not (sieve := scorer.sieve) or policy.not_within:
        return False
    targets = int(np.count_nonzero(policy.open_at(position)))
    return (ahead or not scorer.horizon) and sieve.serves(targets, policy.seen == "any", k)


def top_k(
    scorer: Scorer,
    policy: Policy,
    sources: np.ndarray,
    time: int,
    k: int,
    ahead: bool,
    witness: Witness | None = None,
) -> Lists:
    """Targets and scores [sources, at most k], best first. A short list is padded with UNKNOWN.

    A `witness` scores what the sieve lets through in the scorer's stead, and keeps what the reasons will need.
    """
    position = int(policy.history.log.position(time))
    k = min(k, int(np.count_nonzero(policy.open_at(position))))
    targets, scores = np.zeros((len(sources), k), np.int32), np.zeros((len(sources), k), np.float32)

    def choose(rows: np.ndarray, candidates: np.ndarray, values: np.ndarray | None = None) -> None:
        if values is None:
            values = scorer.score(sources[rows], candidates, np.full(len(candidates), time), ahead)
        values[policy.closed(sources[rows], candidates, time)] = -np.inf
        targets[rows], scores[rows] = _best(candidates, values, k)

    if not k:
        return targets, scores
    if policy.seen == "only":
        for rows, partners in _own_partners(policy, sources, position):
            choose(rows, partners)
        return targets, scores
    unsifted = np.ones(len(sources), bool)
    if sifts(scorer, policy, position, k, ahead):
        unsifted = _in_session(policy.history, sources, position, ahead)
        for rows in _in_parts(~unsifted):
            kept = scorer.sifted(sources[rows], time, policy.open_at(position), k)
            choose(rows, kept, witness.score(sources[rows], kept, time, ahead) if witness else None)
    if unsifted.any() and retrieves(scorer, policy, position):
        for rows in _in_parts(unsifted):
            rules = policy.open_at(position), policy.seen == "any", k, ahead
            choose(rows, scorer.shortlist(sources[rows], time, *rules))
    # Whole ranking also serves any source whose candidates were too few for a full list.
    if len(short := np.flatnonzero(targets[:, -1] == UNKNOWN)):
        eligible = policy.targets(position)
        for part in slices(len(short), max(SCORES_AT_ONCE // len(eligible), 1)):
            values = scorer.score_all(sources[short[part]], eligible, time, ahead)
            choose(short[part], np.broadcast_to(eligible, values.shape), values)
    return targets, scores


def best_of_rows(rows: np.ndarray, values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of each row's `k` largest values, row by row and best first, and their ranks from 0."""
    order = np.lexsort([-values, rows])
    ranks = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return order[ranks < k], ranks[ranks < k]


def _in_session(history: History, sources: np.ndarray, position: int, ahead: bool) -> np.ndarray:
    """Who has a basket or, for the next event, has just acted. A sieve has learned from few such lists."""
    start = history.settled if ahead else max(position - SESSION_EVENTS, 0)
    return np.isin(sources, history.log.ends[start:position])


def _in_parts(chosen: np.ndarray) -> list[np.ndarray]:
    rows = np.flatnonzero(chosen)
    return [rows[part] for part in slices(len(rows), SHORTLISTS_AT_ONCE)]


def _own_partners(
    policy: Policy, sources: np.ndarray, position: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sources with about as many open partners, and those partners: ascending, padding first."""
    partners = [distinct(policy.partners(source, position)) for source in sources]
    partners = [own[policy.listed[own]] for own in partners]
    doublings = np.array([len(own).bit_length() for own in partners], int)
    for size in distinct(doublings[doublings > 0]).tolist():
        rows = np.flatnonzero(doublings == size)
        for part in slices(len(rows), max(SCORES_AT_ONCE >> size, 1)):
            padded = np.zeros((len(rows[part]), max(len(partners[row]) for row in rows[part])), np.int32)
            for own, row in zip(padded, rows[part], strict=True):
                own[-len(partners[row]) :] = partners[row]
            yield rows[part], padded


def _best(candidates: np.ndarray, values: np.ndarray, k: int) -> Lists:
    """Ties go to the earlier candidate, so that a list is the same every time."""
    targets, scores = np.zeros((len(values), k), np.int32), np.zeros((len(values), k), np.float32)
    last = max(values.shape[1] - k, 0)
    lowest = np.partition(values, last)[:, last, None]
    tied = (values == lowest) & (lowest > -np.inf)
    rows, columns = np.nonzero((values > lowest) | (tied & (tied.cumsum(1, np.int32) <= k)))
    chosen, ranks = best_of_rows(rows, values[rows, columns], k)
    rows, columns = rows[chosen], columns[chosen]
    targets[rows, ranks], scores[rows, ranks] = candidates[rows, columns], values[rows, columns]
    return targets, scores

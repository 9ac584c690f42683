"""The rank of each event's true target: exact or, among many targets, estimated."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import cast

import numpy as np

from ..graph.arrays import distinct, places, rows_contain
from ..metrics import mean_rank
from ..recommending import Policy, Scorer
from ..recommending.lists import SCORES_AT_ONCE, Retriever
from .baselines import Baseline

LIST, DRAWN = 200, 400  # an estimate scores the shortlist for so long a list, and so many random targets


def rank_true_targets(
    scorers: Mapping[str, Scorer], policy: Policy, slots: np.ndarray, among: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Each query's rank, which is infinite for a target never seen before.

    Published protocols rank `among` a fixed, ascending set of targets instead, seen or not.
    """
    log = policy.history.log
    ranks = {name: np.full(len(slots), np.inf) for name in scorers}
    for first, stop, time in _moments(policy, slots, max(SCORES_AT_ONCE // len(policy.history.nodes), 1)):
        targets = policy.targets(log.position(time)) if among is None else among
        if not len(targets):
            continue
        sources, source_rows = np.unique(log.slot_nodes[slots[first:stop]], return_inverse=True)
        scores = {name: scorer.score_all(sources, targets, time) for name, scorer in scorers.items()}
        for query, row in enumerate(source_rows, first):
            negatives = np.ones(len(targets), bool)
            negatives[places(targets, _no_negatives(policy, sources[row], time))] = False
            for truth in places(targets, log.slot_nodes[slots[query : query + 1] ^ 1]):
                for name, rows in scores.items():
                    if rows[row, truth] > -np.inf:
                        ranks[name][query] = mean_rank(rows[row, truth], rows[row, negatives])
    return ranks


def estimate_ranks(
    scorers: Mapping[str, Scorer], policy: Policy, slots: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """For a model, its shortlist counts in full, and random targets stand for the rest. Others' ranks are exact.

    MRR turns on the few targets above the true one, and nearly all of those are on the shortlist.
    """
    events = RankedEvents(policy, slots)
    drawn = rng.choice(policy.targets(len(policy.history)), (len(slots), DRAWN))
    ranks = {}
    for name, scorer in scorers.items():
        if isinstance(scorer, Baseline):
            ranks[name] = events.ranks_by_votes(scorer)
        elif hasattr(scorer, "shortlist"):
            ranks[name] = events.ranks_by_shortlist(cast(Retriever, scorer), LIST, drawn)[0]
        else:
            ranks |= rank_true_targets({name: scorer}, policy, slots)
    return ranks


class RankedEvents:
    """Events to rank the true targets of, at a cost that does not grow with the targets."""

    def __init__(self, policy: Policy, slots: np.ndarray) -> None:
        log, self.policy, self._openings = policy.history.log, policy, policy.openings()
        self.sources, self.truths = log.slot_nodes[slots], log.slot_nodes[slots ^ 1]
        self.times = log.time[slots // 2]
        self._positions = log.position(self.times)
        self._closed = [_no_negatives(policy, *query) for query in zip(self.sources, self.times, strict=True)]
        self._rankable = np.flatnonzero(self._openings[self.truths] <= self._positions).tolist()
        self._negatives = np.searchsorted(np.sort(self._openings), self._positions, "right") - [
            np.count_nonzero(self._openings[closed] <= position)
            for closed, position in zip(self._closed, self._positions, strict=True)
        ]

    def ranks_by_votes(self, baseline: Baseline) -> np.ndarray:
        ranks = np.full(len(self.times), np.inf)
        for query in self._rankable:
            nodes, values = baseline.votes(self.sources[query], self.times[query], False)
            own = values[places(nodes, self.truths[query : query + 1])].sum()
            others = values[self._are_negatives(query, nodes)]
            unvoted = self._negatives[query] - len(others)
            ranks[query] = mean_rank(own, others) + (0 if own else unvoted / 2)
        return ranks

    def ranks_by_shortlist(
        self, scorer: Retriever, k: int, drawn: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """With the `drawn` [queries, any] standing for all other targets, and whether each true one was shortlisted."""
        policy, times = self.policy, self.times
        among = policy.open_at(len(policy.history))
        likely = scorer.shortlist(self.sources, times, among, policy.seen == "any", k, False)
        scores = scorer.score(self.sources, np.column_stack([self.truths, likely, drawn]), times)
        ranks, is_other = np.full(len(times), np.inf), ~rows_contain(likely, drawn)
        for query in self._rankable:
            own, listed, sampled = np.split(scores[query], [1, 1 + likely.shape[1]])
            listed = listed[self._are_negatives(query, likely[query])]
            sampled = sampled[self._are_negatives(query, drawn[query]) & is_other[query]]
            weight = (self._negatives[query] - len(listed)) / max(len(sampled), 1)
            ranks[query] = mean_rank(own[0], listed) + weight * (mean_rank(own[0], sampled) - 1)
        return ranks, (likely == self.truths[:, None]).any(1)

    def _are_negatives(self, query: int, nodes: np.ndarray) -> np.ndarray:
        is_closed = np.isin(nodes, self._closed[query], kind="sort")
        return (self._openings[nodes] <= self._positions[query]) & ~is_closed


def _moments(policy: Policy, slots: np.ndarray, most: int) -> Iterator[tuple[int, int, int]]:
    """Runs of at most `most` queries that share a time: their first, their stop and that time."""
    times = policy.history.log.time[slots // 2]
    firsts = np.union1d(np.arange(0, len(slots), most), np.flatnonzero(np.diff(times)) + 1)
    return ((first, stop, int(times[first])) for first, stop in pairwise([*firsts, len(slots)]))


def _no_negatives(policy: Policy, source: int, time: int) -> np.ndarray:
    """The targets that are closed to the source, and those that it picks at that time."""
    position, after = policy.history.log.position([time, time + 1])
    now = policy.history.log[position:after]
    nodes = [policy.barred(source, position), now.target[now.goal & (now.source == source)]]
    if policy.undirected:
        nodes.append(now.source[now.goal & (now.target == source)])
    return distinct(np.concatenate(nodes))

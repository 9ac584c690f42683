"""The rank of each event's true target: exact or, among many targets, estimated."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import cast

import numpy as np

from ..graph.arrays import distinct, places
from ..metrics import mean_rank
from ..recommending import Policy, Scorer
from ..recommending.lists import SCORES_AT_ONCE, Retriever

LIST, DRAWN = 500, 1000  # an estimate scores the shortlist for so long a list, and so many random targets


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
    """A scorer's own shortlist counts in full, and random targets stand for the rest.

    MRR turns on the few targets above the true one, and nearly all of those are on the shortlist.
    """
    log, listed = policy.history.log, policy.targets(len(policy.history))
    retrievers = {name: cast(Retriever, each) for name, each in scorers.items() if hasattr(each, "shortlist")}
    ranks = {name: np.full(len(slots), np.inf) for name in retrievers}
    for query, _, time in _moments(policy, slots, 1):
        source, truth = log.slot_nodes[[slots[query], slots[query] ^ 1]]
        if not (is_open := policy.open_at(log.position(time)))[truth]:
            continue
        closed, drawn = _no_negatives(policy, source, time), rng.choice(listed, DRAWN)
        negatives = np.count_nonzero(is_open) - np.count_nonzero(is_open[closed])
        drawn = drawn[is_open[drawn] & ~np.isin(drawn, closed)]
        for name, scorer in retrievers.items():
            likely = scorer.shortlist(source[None], time, is_open, policy.seen == "any", LIST, False)[0]
            likely = likely[is_open[likely] & ~np.isin(likely, closed)]
            others = drawn[~np.isin(drawn, likely, kind="sort")]
            scores = scorer.score(source[None], np.hstack([truth, likely, others])[None], np.array([time]))[0]
            counted, sampled = (mean_rank(scores[0], some) for some in np.split(scores[1:], [len(likely)]))
            ranks[name][query] = counted + (sampled - 1) * (negatives - len(likely)) / max(len(others), 1)
    if whole := {name: each for name, each in scorers.items() if name not in retrievers}:
        ranks |= rank_true_targets(whole, policy, slots)
    return {name: ranks[name] for name in scorers}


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

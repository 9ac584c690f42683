"""The next-event protocol: observe as you go, and rank each true target among all known targets."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from ..graph import NegativeSampler
from ..graph.arrays import places, sample
from ..graph.negatives import historical_pairs
from ..metrics import area_under_curve, average_precision, mean_rank
from ..recommending import Policy, Scorer
from ..recommending.lists import SCORES_AT_ONCE
from .scores import NEW_PAIRS, NEW_SOURCES, REPEATED_PAIRS, Judgement, Scores, sample_size


def judge_next_event(
    scorers: Mapping[str, Scorer], policy: Policy, start: int, most: int | None, rng: np.random.Generator
) -> tuple[Judgement, np.ndarray] | None:
    """The judgement on the events from `start` and the slots that asked, or None if no event is eligible."""
    history, log = policy.history, policy.history.log
    asking, eligible = queries_from(policy, start, rng)
    if not len(eligible):
        return None
    targets = len(policy.targets(len(log)))
    slots = sample(eligible, sample_size(most, policy), rng)
    sources, times = log.slot_nodes[slots], log.time[slots // 2]
    ranks = rank_true_targets(scorers, policy, slots)
    values = {
        name: {"mrr": 1 / own, "hits_at_1": own <= 1, "hits_at_10": own <= 10} for name, own in ranks.items()
    }
    scores = Scores(sources, times, values)
    repeated = history.pair_first_times(policy.undirected)[slots // 2] < times
    new_source = ~history.is_known(sources, log.position(times))
    groups = {
        REPEATED_PAIRS: scores[repeated],
        NEW_PAIRS: scores[~repeated & ~new_source],
        NEW_SOURCES: scores[new_source],
    }
    facts = {"events": len(asking), "ineligible": len(asking) - len(eligible), "targets": targets}
    return Judgement("mrr", scores, groups, _against_negatives(scorers, policy, slots, rng), facts), slots


def queries_from(policy: Policy, start: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The slots that ask in the goal events from `start`, and those of them whose target could be recommended."""
    log = policy.history.log
    asking = log.queries(np.arange(start, len(log)), policy.undirected, rng)
    seen = policy.history.pair_first_times(policy.undirected)[asking // 2] < log.time[asking // 2]
    return asking, asking[policy.permits(log.slot_nodes[asking], log.slot_nodes[asking ^ 1], seen)]


def rank_true_targets(
    scorers: Mapping[str, Scorer], policy: Policy, slots: np.ndarray, among: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Each query's rank, which is infinite for a target never seen before.

    Published protocols rank `among` a fixed, ascending set of targets instead, seen or not.
    """
    log = policy.history.log
    ranks = {name: np.full(len(slots), np.inf) for name in scorers}
    times = log.time[slots // 2]
    chunk_starts = np.arange(0, len(slots), max(SCORES_AT_ONCE // len(policy.history.nodes), 1))
    for first, stop in pairwise([*np.union1d(chunk_starts, np.flatnonzero(np.diff(times)) + 1), len(slots)]):
        time = int(times[first])
        position, after = log.position([time, time + 1])
        targets = policy.targets(position) if among is None else among
        if not len(targets):
            continue
        sources, source_rows = np.unique(log.slot_nodes[slots[first:stop]], return_inverse=True)
        scores = {name: scorer.score_all(sources, targets, time) for name, scorer in scorers.items()}
        for query, row in enumerate(source_rows, first):
            negatives = np.ones(len(targets), bool)
            negatives[places(targets, policy.barred(sources[row], position))] = False
            negatives[places(targets, _true_targets(policy, sources[row], position, after))] = False
            for truth in places(targets, log.slot_nodes[slots[query : query + 1] ^ 1]):
                for name, rows in scores.items():
                    if rows[row, truth] > -np.inf:
                        ranks[name][query] = mean_rank(rows[row, truth], rows[row, negatives])
    return ranks


def _true_targets(policy: Policy, source: int, start: int, stop: int) -> np.ndarray:
    now = policy.history.log[start:stop]
    chosen = now.target[now.goal & (now.source == source)]
    return (
        np.concatenate([chosen, now.source[now.goal & (now.target == source)]])
        if policy.undirected
        else chosen
    )


def _against_negatives(
    scorers: Mapping[str, Scorer], policy: Policy, slots: np.ndarray, rng: np.random.Generator
) -> dict[str, dict[str, float]]:
    """AP and AUC against one random target, and against one earlier pair, for each event."""
    log = policy.history.log
    sources, times = log.slot_nodes[slots], log.time[slots // 2]
    targets = policy.targets(len(log))
    random = NegativeSampler(targets[policy.history.is_known(targets, len(log))]).sample(len(slots), rng)
    earlier = historical_pairs(log, log.position(times), log.position(times + 1), policy.undirected, rng)
    pooled = {}
    for name, scorer in scorers.items():
        true, against_random = scorer.score(
            sources, np.column_stack([log.slot_nodes[slots ^ 1], random]), times
        ).T
        against_earlier = scorer.score(earlier[:, 0], earlier[:, 1:], times)[:, 0]
        pooled[name] = {
            "ap": average_precision(true, against_random),
            "auc": area_under_curve(true, against_random),
            "ap_historical": average_precision(true, against_earlier),
            "auc_historical": area_under_curve(true, against_earlier),
        }
    return pooled

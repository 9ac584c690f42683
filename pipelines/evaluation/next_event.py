"""The next-event protocol: observe as you go, and rank each true target among all known targets."""

from collections.abc import Mapping

import numpy as np

from ..graph import NegativeSampler
from ..graph.arrays import sample
from ..graph.negatives import historical_pairs
from ..metrics import area_under_curve, average_precision
from ..recommending import Policy, Scorer
from .ranks import estimate_ranks, rank_true_targets
from .scores import NEW_PAIRS, NEW_SOURCES, REPEATED_PAIRS, Judgement, Scores, is_estimated, sample_size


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
    estimated = is_estimated(most, policy)
    ranks = (
        estimate_ranks(scorers, policy, slots, rng)
        if estimated
        else rank_true_targets(scorers, policy, slots)
    )
    values = {
        name: {"mrr": 1 / own, "hits_at_1": own <= 1, "hits_at_10": own <= 10} for name, own in ranks.items()
    }
    scores = Scores(sources, times, values)
    repeated = history.pair_first_times(slots // 2, policy.undirected) < times
    new_source = ~history.is_known(sources, log.position(times))
    groups = {
        REPEATED_PAIRS: scores[repeated],
        NEW_PAIRS: scores[~repeated & ~new_source],
        NEW_SOURCES: scores[new_source],
    }
    facts = {
        "events": len(asking),
        "ineligible": len(asking) - len(eligible),
        "targets": targets,
        "estimated": estimated,
    }
    return Judgement("mrr", scores, groups, _against_negatives(scorers, policy, slots, rng), facts), slots


def queries_from(policy: Policy, start: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The slots that ask in the goal events from `start`, and those of them whose target could be recommended."""
    log = policy.history.log
    asking = log.queries(np.arange(start, len(log)), policy.undirected, rng)
    seen = policy.history.pair_first_times(asking // 2, policy.undirected) < log.time[asking // 2]
    return asking, asking[policy.permits(log.slot_nodes[asking], log.slot_nodes[asking ^ 1], seen)]


def _against_negatives(
    scorers: Mapping[str, Scorer], policy: Policy, slots: np.ndarray, rng: np.random.Generator
) -> dict[str, dict[str, float]]:
    """AP and AUC against one random target, and against one earlier pair, for each event."""
    log = policy.history.log
    sources, times = log.slot_nodes[slots], log.time[slots // 2]
    targets = policy.targets(len(log))
    random = NegativeSampler(targets[policy.history.is_known(targets, len(log))]).sample(len(slots), rng)
    firsts = policy.history.first_of_pair(policy.undirected)
    earlier = historical_pairs(log, firsts, log.position(times), log.position(times + 1), rng)
    # Each event's pair and its earlier pair take turns, so that a scorer passes over the events once.
    asking = np.column_stack([sources, earlier[:, 0]]).ravel()
    asked = np.column_stack([log.slot_nodes[slots ^ 1], random, earlier[:, 1], random]).reshape(-1, 2)
    pooled = {}
    for name, scorer in scorers.items():
        true, against_random, against_earlier, _ = (
            scorer.score(asking, asked, times.repeat(2)).reshape(-1, 4).T
        )
        pooled[name] = {
            "ap": average_precision(true, against_random),
            "auc": area_under_curve(true, against_random),
            "ap_historical": average_precision(true, against_earlier),
            "auc_historical": area_under_curve(true, against_earlier),
        }
    return pooled

"""NDCG of one model's lists alone, for the gate and for the checks of a night."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..metrics import interval
from ..recommending import Policy, Recommender, top_k
from .horizon import ALL, K, cut_offs, period_after

METRIC = f"ndcg_at_{K}"
FEWEST_LISTS, FEWEST_SOURCES = 30, 5
MOST_CUT_OFFS = 16


@dataclass(frozen=True)
class ListScores:
    """A row is one source's list at one cut-off."""

    sources: np.ndarray
    ndcg: np.ndarray

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def enough(self) -> bool:
        return len(self) >= FEWEST_LISTS and len(np.unique(self.sources)) >= FEWEST_SOURCES

    @property
    def mean(self) -> float:
        return float(self.ndcg.mean())

    def is_under(self, score: float) -> bool:
        """Beyond what chance explains."""
        return self.enough and interval(self.ndcg, self.sources)[1] < score


def judged_horizon(recommender: Recommender) -> int:
    """A published table is read for a while even if the model ranks for the next event."""
    return recommender.model.horizon or recommender.model.schema.default_horizon


def score_lists_from(recommender: Recommender, start: int, most: int) -> ListScores:
    """Horizon by horizon, on the events from `start`."""
    horizon = judged_horizon(recommender)
    cuts = cut_offs(recommender.model.history.log.time[start:], horizon, MOST_CUT_OFFS)
    return score_lists(recommender, cuts, horizon, most)


def score_lists(recommender: Recommender, cuts: Sequence[int], length: int, most: int) -> ListScores:
    """Lists made at each cut-off, against the `length` ticks after it. The sample does not depend on the model."""
    model, rng = recommender.model, np.random.default_rng(0)
    policy = Policy.of(model, recommender.eligibility)
    sources, ndcg = [np.zeros(0, np.int32)], [np.zeros(0)]
    for cut in cuts:
        period = period_after(policy, cut, length, most // len(cuts), rng)
        if len(period.sources):
            lists = top_k(model, policy, period.sources, cut, K, ahead=model.horizon > 0)[0]
            sources.append(period.sources)
            ndcg.append(period.grade(lists, ALL)[METRIC])
    return ListScores(np.concatenate(sources), np.concatenate(ndcg))

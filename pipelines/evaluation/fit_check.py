"""Whether weights fitted to all events came out sound. They have seen what they are tried on, so this is no score."""

from dataclasses import dataclass

import numpy as np

from ..recommending import Recommender
from .horizon import K
from .list_scores import score_lists_from

LISTS, PAIRS = 500, 200
LEAST_SHARE = 0.5


@dataclass(frozen=True)
class Reference:
    """What earlier weights reached on the events from `start`."""

    start: int
    ndcg: float

    @classmethod
    def of(cls, recommender: Recommender, start: int) -> "Reference":
        lists = score_lists_from(recommender, start, LISTS)
        return cls(start, lists.mean if lists.enough else 0.0)


def fault_of(fitted: Recommender, reference: Reference) -> str | None:
    model, log = fitted.model, fitted.model.history.log
    lists, latest = score_lists_from(fitted, reference.start, LISTS), log[-PAIRS:]
    now = np.full(len(latest), fitted.newest + 1)
    if not all(
        np.isfinite(model.score(latest.source, latest.ends[:, 1:], now, ahead)).all()
        for ahead in (False, True)
    ):
        return "its scores are not finite"
    if lists.is_under(LEAST_SHARE * reference.ndcg):
        return f"its NDCG@{K} on the latest events is {lists.mean:.3f}, where earlier weights had {reference.ndcg:.3f}"
    return None

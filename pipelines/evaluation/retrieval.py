"""What candidate retrieval costs in quality, beside ranking every target."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph.arrays import places
from ..recommending import Policy
from .ranks import rank_true_targets

if TYPE_CHECKING:
    from ..training.model import Model

MOST_QUERIES = 1000


@dataclass(frozen=True)
class Shortlisted:
    """A model that gives no score to the targets that retrieval misses."""

    model: "Model"
    policy: Policy

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray:
        among = self.policy.open_at(int(self.model.history.log.position(time)))
        shortlists = self.model.shortlist(sources, time, among, self.policy.seen == "any", 1, ahead)
        values = self.model.score(sources, shortlists, np.full(len(sources), time), ahead)
        scores = np.full((len(sources), len(targets)), -np.inf, np.float32)
        for row, shortlist, own in zip(scores, shortlists, values, strict=True):
            row[places(targets, shortlist)] = own[np.isin(shortlist, targets, kind="table")]
        return scores


def judge_retrieval(model: "Model", policy: Policy, slots: np.ndarray, exact: np.ndarray) -> dict[str, Any]:
    """`exact` holds the reciprocal ranks of the same queries among all targets."""
    step = -(-len(slots) // MOST_QUERIES)
    slots, exact = slots[::step], exact[::step]
    scorers: dict[str, Any] = {"shortlisted": Shortlisted(model, policy)}
    ranks = rank_true_targets(scorers, policy, slots)["shortlisted"]
    return {
        "candidates": model.settings.candidates,
        "targets": len(policy.targets(len(policy.history))),
        "recall": float(np.isfinite(ranks).sum() / max(np.count_nonzero(exact), 1)),
        "mrr_kept": float(np.sum(1 / ranks) / max(exact.sum(), 1e-12)),
    }

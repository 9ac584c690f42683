"""What candidate retrieval costs in quality, beside ranking every target."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..recommending import Policy
from .ranks import RankedEvents

if TYPE_CHECKING:
    from ..training.model import Model

MOST_QUERIES = 1000


def judge_retrieval(model: "Model", policy: Policy, slots: np.ndarray, exact: np.ndarray) -> dict[str, Any]:
    """`exact` holds the reciprocal ranks of the same queries among all targets."""
    step = -(-len(slots) // MOST_QUERIES)
    slots, exact = slots[::step], exact[::step]
    ranks, found = RankedEvents(policy, slots).ranks_by_shortlist(
        model, 1, np.zeros((len(slots), 0), np.int32)
    )
    ranks[~found] = np.inf
    return {
        "candidates": model.settings.candidates,
        "targets": len(policy.targets(len(policy.history))),
        "recall": float(np.isfinite(ranks).sum() / max(np.count_nonzero(exact), 1)),
        "mrr_kept": float(np.sum(1 / ranks) / max(exact.sum(), 1e-12)),
    }

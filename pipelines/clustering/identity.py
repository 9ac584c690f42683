"""Clusters keep their ids from one run to the next."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .measures import counts

LEAST_OVERLAP = 0.25  # of the smaller of two clusters, for one to continue the other


def inherited_ids(now: np.ndarray, before: np.ndarray, k: int, next_id: int) -> np.ndarray:
    """An id for each of k clusters, from the label `now` and the id `before` of the nodes in both runs.

    A cluster that continues none gets an id from `next_id` on, so an id that has retired is never reused.
    """
    old_ids, before = np.unique(before, return_inverse=True)
    overlap = counts(now, before, (k, len(old_ids)))
    overlap *= overlap >= LEAST_OVERLAP * np.minimum.outer(overlap.sum(1), overlap.sum(0))
    new, old = linear_sum_assignment(overlap, maximize=True)
    continued = overlap[new, old] > 0
    ids = np.full(k, -1, np.int32)
    ids[new[continued]] = old_ids[old[continued]]
    ids[ids < 0] = next_id + np.arange(k - continued.sum())
    return ids

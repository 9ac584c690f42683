"""Low-rank factors of who has picked what, refitted as the stream grows."""

from functools import cached_property
from math import sqrt
from typing import Any

import numpy as np
from scipy import sparse

from ..graph import EventLog
from .compiled import kernel, prefetch
from .nearest import Nearest

DIMENSIONS = 32
FIRST_FIT, GROWTH = 64, 1.2  # refits at growing intervals cost six times the last one in all
MOST_EVENTS = 2_000_000
ITERATIONS = 3
OVERALL, RECENT = 0, 1  # the profiles of a node
DECAY = 3.0  # the oldest event weighs e⁻³ of the newest
FITS = np.append(0, FIRST_FIT * GROWTH ** np.arange(120)).astype(np.int64)
NEAREST_AMONG = 4096


class Factors:
    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = vectors

    @cached_property
    def best_known(self) -> Nearest:
        nodes = np.argsort(-np.square(self.vectors).sum(1), kind="stable")[:NEAREST_AMONG]
        return Nearest(nodes, self.vectors[nodes])


def last_fit(positions: Any) -> Any:
    """The position of the latest refit. It depends on the stream alone, so training sees what serving will."""
    return FITS[np.searchsorted(FITS, positions, "right") - 1]


def fit_factors(log: EventLog, bipartite: bool) -> np.ndarray:
    """[nodes so far, DIMENSIONS]: the leading right singular subspace of the time-decayed adjacency matrix."""
    log = log[-MOST_EVENTS:]
    nodes = int(log.ends.max(initial=0)) + 1
    weights = np.exp(np.linspace(-DECAY, 0, len(log), dtype=np.float32))
    picks = sparse.csr_array((weights, (log.source, log.target)), (nodes, nodes))
    picks = (picks if bipartite else picks + picks.T).log1p()
    rows, columns = (picks.sum(axis) + 1 for axis in (1, 0))
    picks = (sparse.diags_array(rows**-0.5) @ picks @ sparse.diags_array(columns**-0.25)).tocsr()
    basis = np.random.default_rng(0).standard_normal((nodes, DIMENSIONS), np.float32)
    for _ in range(ITERATIONS):
        basis = _orthonormal(picks.T @ (picks @ basis))
    return basis


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """The nearest orthonormal columns, without the directions that the matrix lacks."""
    values, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    kept = values > 1e-5 * values.max()
    return vectors @ (axes[:, kept] / np.sqrt(values[kept]) @ axes[:, kept].T).astype(np.float32)


def fold_in(factors: np.ndarray, slot_nodes: np.ndarray, own_slots: np.ndarray) -> np.ndarray:
    """[Q, 2, DIMENSIONS]: each node's profiles, which are unit-length means of its partners' factors.

    In OVERALL every event counts alike, and in RECENT the latest count most.
    """
    profiles = np.zeros((len(own_slots), 2, DIMENSIONS), np.float32)
    _fold_in(factors, slot_nodes, own_slots, profiles)
    return profiles


@kernel
def _fold_in(
    factors: np.ndarray, slot_nodes: np.ndarray, own_slots: np.ndarray, profiles: np.ndarray
) -> None:
    for query in range(len(own_slots)):
        for slot in own_slots[query]:
            if slot < 0:
                break
            prefetch(factors, slot_nodes[slot ^ 1])
        for age in range(own_slots.shape[1]):
            slot = own_slots[query, age]
            if slot < 0:
                break
            partner, weight = slot_nodes[slot ^ 1], np.float32(1 / (2 + age) ** 1.5)
            for axis in range(factors.shape[1] if partner < len(factors) else 0):
                profiles[query, OVERALL, axis] += factors[partner, axis]
                profiles[query, RECENT, axis] += factors[partner, axis] * weight
        for profile in range(profiles.shape[1]):
            length = 1e-18
            for axis in range(factors.shape[1]):
                length += profiles[query, profile, axis] ** 2
            for axis in range(factors.shape[1]):
                profiles[query, profile, axis] /= sqrt(length)

"""Low-rank factors of who has picked what, refitted as the stream grows."""

import numpy as np
from scipy import sparse

from ..graph import EventLog

RANK = 32
FIRST_FIT, GROWTH = 64, 1.2  # refits at growing intervals cost six times the last one in all
MOST_EVENTS = 2_000_000
ITERATIONS = 3
FITS = np.append(0, FIRST_FIT * GROWTH ** np.arange(120)).astype(np.int64)


def last_fit(positions: np.ndarray) -> np.ndarray:
    """The position of the latest refit. It depends on the stream alone, so training sees what serving will."""
    return FITS[np.searchsorted(FITS, positions, "right") - 1]


def fit_factors(log: EventLog, bipartite: bool) -> np.ndarray:
    """[nodes so far, RANK]: a basis of the leading right singular vectors of the damped adjacency matrix."""
    log = log[-MOST_EVENTS:]
    nodes = int(log.ends.max(initial=0)) + 1
    picks = sparse.csr_array((np.ones(len(log), bool), (log.source, log.target)), (nodes, nodes))
    picks = (picks if bipartite else picks + picks.T).astype(np.float32)
    rows, columns = (np.maximum(picks.sum(axis), 1) for axis in (1, 0))
    picks = (sparse.diags_array(rows**-0.5) @ picks @ sparse.diags_array(columns**-0.25)).tocsr()
    basis = np.random.default_rng(0).standard_normal((nodes, RANK), np.float32)
    for _ in range(ITERATIONS):
        basis = _orthonormal(picks.T @ (picks @ basis))
    return basis


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """The nearest orthonormal columns, without the directions that the matrix lacks."""
    values, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    kept = values > 1e-5 * values.max()
    return vectors @ (axes[:, kept] / np.sqrt(values[kept]) @ axes[:, kept].T).astype(np.float32)

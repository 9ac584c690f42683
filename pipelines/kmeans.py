"""k-means over nodes, for TGC's centres and for the final partition."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

MOST_POINTS = 30_000


def node_weights(ends: np.ndarray, nodes: int) -> np.ndarray:
    """√events: a busy node's position is surer, but no hub may outvote the rest."""
    return np.sqrt(np.bincount(ends.ravel(), minlength=nodes), dtype=np.float32)


def sample_rows(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(count, min(count, most), replace=False))


def k_means(points: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """[k, d] centres, fitted on a sample. Some repeat where there are fewer than k distinct points."""
    rows = sample_rows(len(points), MOST_POINTS, rng)
    search = KMeans(min(k, len(rows)), n_init=1, max_iter=50, random_state=rng.integers(2**31))
    return np.resize(converged(search, points[rows], weights[rows]).cluster_centers_, (k, points.shape[1]))


def converged(search: KMeans, points: np.ndarray, weights: np.ndarray) -> KMeans:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return search.fit(points, sample_weight=weights)

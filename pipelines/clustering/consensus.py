"""The clusters that many cheap starts agree on. A start groups the points by position, or by their links."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from ..kmeans import converged, k_means, sample_rows

Traffic = Callable[[np.ndarray], np.ndarray]  # from each point's group, the pairs between the groups

POINTS_OF_START, POINTS_PER_CLUSTER = 4000, 20
PIECES_PER_CLUSTER, POINTS_PER_PIECE = 4, 5
STRAY_PAIRS = 0.01  # between any two groups, so that of those that never touch, the smallest join first
POINTS_OF_TREE = 2000
STARTS_COMPARED = 6


def by_position(points: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """One run of k-means on a sample."""
    rows = sample_rows(len(points), max(POINTS_OF_START, POINTS_PER_CLUSTER * k), rng)
    return pairwise_distances_argmin(points, k_means(points[rows], weights[rows], k, rng))


def by_links(
    points: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator, traffic: Traffic
) -> np.ndarray:
    """Cuts the points into many pieces, and joins those along the graph. Unlike k-means, it needs no equal sizes.

    The two that add most modularity join or, once no two add any, the two that mix most.
    """
    count = max(min(PIECES_PER_CLUSTER * k, len(points) // POINTS_PER_PIECE), k)
    groups = np.unique(by_position(points, weights, count, rng), return_inverse=True)[1]
    pairs, joined = traffic(groups) + STRAY_PAIRS, np.arange(groups.max() + 1)
    while len(pairs) > k:
        expected = np.outer(pairs.sum(1), pairs.sum(1)) / pairs.sum()
        gains = np.triu(pairs - expected, 1)
        merits = gains if gains.max() > 0 else np.triu(pairs / expected, 1)
        kept, gone = np.unravel_index(merits.argmax(), merits.shape)
        pairs[kept] += pairs[gone]
        pairs[:, kept] += pairs[:, gone]
        pairs = np.delete(np.delete(pairs, gone, 0), gone, 1)
        joined = np.where(joined == gone, kept, joined - (joined > gone))
    return joined[groups]


def agreement(starts: list[np.ndarray]) -> float:
    """The mean adjusted Rand index between two of them."""
    return float(np.mean([adjusted_rand_score(*two) for two in combinations(starts[:STARTS_COMPARED], 2)]))


def consensus(starts: list[np.ndarray], weights: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Ward's tree and then k-means, where two points are as close as the starts often put them together."""
    if len(weights) <= k:
        return np.arange(len(weights))
    votes = sparse.hstack([indicators(labels, k) for labels in starts], format="csr")
    some = votes[sample_rows(len(weights), max(POINTS_OF_TREE, k), rng)].toarray()
    apart = squareform(len(starts) - some @ some.T, checks=False)
    centres = cluster_means(some, cut_tree(ward(np.sqrt(apart)), k)[:, 0], k)
    return converged(KMeans(k, init=centres), votes, weights).labels_


def indicators(labels: np.ndarray, k: int) -> sparse.csr_array:
    """[rows, k], with a 1 for each row's cluster."""
    places = labels.astype(np.int32), np.arange(len(labels) + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(len(labels), np.float32), *places), (len(labels), k))


def cluster_means(values: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """[k, columns]; zero for a cluster that has no row."""
    sizes = np.bincount(labels, minlength=k).clip(min=1).astype(values.dtype)
    return indicators(labels, k).T @ values / sizes[:, None]

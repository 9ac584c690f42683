"""From points to clusters: how many there are, and who belongs to which."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin_min

from ..kmeans import MOST_POINTS, converged, sample_rows
from .consensus import STARTS_COMPARED, Traffic, agreement, by_links, by_position, cluster_means, consensus
from .measures import counts

STARTS = 30
CLEARLY_STEADIER = 0.1  # by which starts along the links must agree more than those by position
MOST_LINKED = 64  # clusters; joining their pieces takes cubic time
REFINEMENTS = 40
SHRINKAGE = 2.0  # of the shared covariance towards a ball, in mean variances
MOST_CHOSEN = 30
POINTS_FOR_CHOICE = 1500
LARGEST_SHARE = 0.9  # of the weight: setting a few outliers apart has a fine silhouette, and divides nothing
KEEP_PREVIOUS_WITHIN = 0.05  # of the best silhouette, or of the least squared distance
ODDS_TO_MOVE = 20  # a node leaves its previous cluster only for one that is this much likelier
ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Partition:
    labels: np.ndarray  # 0..k-1, each in use, from the largest cluster down
    confidence: np.ndarray


def partition(
    points: np.ndarray,
    weights: np.ndarray,
    k: int,
    rng: np.random.Generator,
    before: np.ndarray | None = None,
    traffic: Traffic | None = None,
) -> Partition:
    """A consensus of starts, refined as a mixture of Gaussians with one covariance, which allows for unequal sizes.

    `before` is each point's cluster in the previous run, or -1. Those clusters go on unless others fit clearly better.
    """
    rows = sample_rows(len(points), MOST_POINTS, rng)
    before = np.full(len(points), -1) if before is None else before
    some, some_weights = points[rows], weights[rows]
    starts = [by_position(some, some_weights, k, rng) for _ in range(STARTS_COMPARED)]
    if traffic and (linked := _steadier_by_links(points, weights, k, rng, traffic, agreement(starts))):
        grouped = consensus([each[rows] for each in linked], some_weights, k, rng)
        heirs = counts(before[rows] + 1, grouped, (before.max() + 2, k)).argmax(1)
        # More than one step would pull these clusters back towards round ones.
        old, refinements = np.where(before >= 0, heirs[before + 1], -1), 1
    else:
        starts += [by_position(some, some_weights, k, rng) for _ in range(STARTS - len(starts))]
        fresh, refinements = consensus(starts, some_weights, k, rng), REFINEMENTS
        grouped, old = _previous_unless_worse(points, weights, k, rows, fresh, before)
    slopes, offsets = _mixture(some, grouped, k, refinements)
    labels, confidence = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    for first in range(0, len(points), ROWS_AT_ONCE):
        chunk = slice(first, first + ROWS_AT_ONCE)
        chances = softmax(points[chunk] @ slopes + offsets, 1)
        labels[chunk] = np.where(old[chunk, None] == np.arange(k), ODDS_TO_MOVE * chances, chances).argmax(1)
        confidence[chunk] = chances[np.arange(len(chances)), labels[chunk]]
    for empty in np.setdiff1d(np.arange(k), labels):
        # There are too few distinct points: the least sure member of the largest cluster stands alone.
        members = np.flatnonzero(labels == np.bincount(labels).argmax())
        row = members[confidence[members].argmin()]
        labels[row], confidence[row] = empty, softmax(points[row] @ slopes + offsets)[empty]
    by_size = np.argsort(-np.bincount(labels), kind="stable")
    return Partition(np.argsort(by_size).astype(np.int32)[labels], confidence)


def _steadier_by_links(
    points: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator, traffic: Traffic, than: float
) -> list[np.ndarray]:
    """Starts by links, or none unless their agreement is clearly higher."""
    if k > MOST_LINKED or than + CLEARLY_STEADIER >= 1:
        return []
    starts = [by_links(points, weights, k, rng, traffic) for _ in range(STARTS_COMPARED)]
    return (
        starts if agreement(starts) > than + CLEARLY_STEADIER and not _is_lopsided(starts[0], weights) else []
    )


def _previous_unless_worse(
    points: np.ndarray, weights: np.ndarray, k: int, rows: np.ndarray, fresh: np.ndarray, before: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The clusters of the `rows`, and for every point the one that it had, or -1."""
    if len(ids := np.unique(before[before >= 0])) == k:
        numbered, some = np.where(before >= 0, np.searchsorted(ids, before), -1), points[rows]
        grown = cluster_means(points[before >= 0], numbered[before >= 0], k)
        kept = converged(KMeans(k, init=grown), some, weights[rows])
        least = weights[rows] @ pairwise_distances_argmin_min(some, cluster_means(some, fresh, k))[1] ** 2
        if kept.inertia_ <= (1 + KEEP_PREVIOUS_WITHIN) * least:
            return kept.labels_, numbered
    return fresh, np.full(len(points), -1)


def _is_lopsided(labels: np.ndarray, weights: np.ndarray) -> bool:
    return bool(np.bincount(labels, weights).max() > LARGEST_SHARE * weights.sum())


def _mixture(points: np.ndarray, labels: np.ndarray, k: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Expectation-maximisation, until a cluster would be lost. The chances are softmax(point · slopes + offsets)."""
    points = points.astype(np.float64)
    chances, squares = np.eye(k)[labels], points.T @ points
    floor = 1e-6 * np.trace(squares) / points.size + 1e-12
    for step in range(steps):
        sizes = chances.sum(0) + 1e-9
        means = points.T @ chances / sizes
        covariance = (squares - means * sizes @ means.T) / len(points)
        covariance += (SHRINKAGE * covariance.diagonal().mean() + floor) * np.eye(len(covariance))
        slopes = np.linalg.solve(covariance, means)
        offsets = np.log(sizes) - (means * slopes).sum(0) / 2
        chances = softmax(points @ slopes + offsets, 1)
        whole = np.bincount(chances.argmax(1), minlength=k).all()
        if whole or not step:
            kept = slopes, offsets
        if not whole:
            break
    return kept


def choose_k(
    points: np.ndarray, weights: np.ndarray, rng: np.random.Generator, previous: int | None = None
) -> tuple[int, dict[int, float]]:
    """The fewest clusters whose silhouette is within two standard errors of the best, and each k's silhouette.

    The previous run's k stays while it is nearly as good, so that clusters do not flicker from night to night.
    """
    rows = sample_rows(len(points), POINTS_FOR_CHOICE, rng)
    points, weights = points[rows], weights[rows]
    if not (candidates := list(range(2, min(MOST_CHOSEN, len(points) // 2) + 1))):
        return 1, {}
    distances, widths, lopsided = euclidean_distances(points), {}, set()
    for k, merged in zip(candidates, cut_tree(ward(points), candidates).T, strict=True):
        search = KMeans(k, init=cluster_means(points, merged, k), max_iter=20)
        labels = converged(search, points, weights).labels_
        widths[k] = _silhouettes(distances, labels, k)
        if _is_lopsided(labels, weights):
            lopsided.add(k)
    means = {k: float(widths[k].mean()) for k in sorted(set(candidates) - lopsided) or candidates}
    best = max(means, key=means.__getitem__)
    error = widths[best].std() / len(points) ** 0.5
    if previous in means and means[best] - means[previous] <= max(
        KEEP_PREVIOUS_WITHIN * means[best], 4 * error
    ):
        return previous, means
    enough = means[best] - 2 * error
    return next(k for k, mean in means.items() if mean >= enough), means


def _silhouettes(distances: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """As scikit-learn's, in one matrix product, which is what makes trying every k cheap."""
    rows, sizes = np.arange(len(labels)), np.bincount(labels, minlength=k)
    if np.count_nonzero(sizes) < 2:
        return np.zeros(len(labels))
    sums = distances @ np.eye(k, dtype=distances.dtype)[labels]
    own = sums[rows, labels] / np.maximum(sizes[labels] - 1, 1)
    others = np.where(sizes > 0, sums / np.maximum(sizes, 1), np.inf)
    others[rows, labels] = np.inf
    nearest = others.min(1)
    return (nearest - own) / np.maximum(np.maximum(nearest, own), 1e-12) * (sizes[labels] > 1)

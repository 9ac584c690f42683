"""Measures of a ranking, and their uncertainty."""

import numpy as np

RESAMPLES = 1000


def average_precision(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The mean, over positives, of the precision among all that score at least as high."""
    hits, misses = (
        len(scores) - np.searchsorted(np.sort(scores), positives) for scores in (positives, negatives)
    )
    return float(np.mean(hits / (hits + misses)))


def area_under_curve(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    ordered = np.sort(negatives)
    beaten = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(np.mean(beaten) / (2 * len(negatives)))


def mean_rank(score: float, negatives: np.ndarray) -> float:
    """The rank from 1 among negatives; a tie takes the mean of the ranks it spans."""
    return float(1 + np.count_nonzero(negatives > score) + np.count_nonzero(negatives == score) / 2)


def ndcg(hits: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """For each list, from its `hits` [lists, k] and how many targets were `relevant` [lists]."""
    gains = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return hits @ gains / np.cumsum(gains)[np.clip(relevant, 1, hits.shape[1]) - 1]


def interval(values: np.ndarray, sources: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """A 95% bootstrap interval of the mean. It resamples sources, because one source's rows move together."""
    _, groups = np.unique(sources, return_inverse=True)
    sums, counts = np.bincount(groups, values), np.bincount(groups)
    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    low, high = np.quantile([sums[drawn].sum() / counts[drawn].sum() for drawn in draws], [0.025, 0.975])
    return float(low), float(high)

"""What goes with a target: what the same sources picked close to it, and what is like it."""

import numpy as np

from ..graph import UNKNOWN
from ..graph.arrays import unit_length
from .compiled import kernel
from .nearest import largest
from .signals import Signals
from .window import AFTER, BEFORE, NEAR, WAYS, Window

SHRINKAGE, POWER = 100.0, 0.3  # how much a count is discounted for the size of each row
BY_FACTORS, BY_CONTENT, BY_POPULARITY = 0.01, 0.05, 1e-4
ALIKE = 30  # from each search


def related(
    signals: Signals, targets: np.ndarray, among: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At least `count` of those `among` the allowed for each target, if there are so many: row, node and score."""
    position = len(signals.history)
    with signals.cursor.moving(position, position):
        channels = [_picked_together(signals.cursor.tallies.window, targets, among, count + ALIKE)]
    factors = signals.factors(position)
    own = unit_length(factors.vectors[np.where(targets < len(factors.vectors), targets, UNKNOWN)])
    nearest = factors.best_known.to(own, ALIKE)
    cosines = np.einsum("qd,qnd->qn", own, unit_length(factors.vectors[nearest]))
    channels.append((nearest, BY_FACTORS * cosines.clip(min=0) ** 2))
    if content := signals.content():
        lookalikes, cosines = content.lookalikes(targets, len(among), ALIKE)
        channels.append((lookalikes, BY_CONTENT * cosines.clip(min=0) ** 2))
    popular = np.tile(signals.popular(position, count + 1, among), (len(targets), 1))
    channels.append(
        (popular, np.broadcast_to(BY_POPULARITY / (1 + np.arange(popular.shape[1])), popular.shape))
    )
    nodes, scores = map(np.hstack, zip(*channels, strict=True))
    rows, columns = np.nonzero(among[nodes] & (nodes != targets[:, None]))
    pairs, places = np.unique(rows << 32 | nodes[rows, columns], return_inverse=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, np.bincount(places, scores[rows, columns], len(pairs))


def _picked_together(
    window: Window, targets: np.ndarray, among: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    shape = len(targets), max(WAYS * window.rows["buckets"][targets].max(), 1)
    nodes, scores = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    _read_rows(window, targets, among, nodes, scores)
    best = largest(scores, count)
    return np.take_along_axis(nodes, best, 1), np.take_along_axis(scores, best, 1)


@kernel
def _read_rows(
    window: Window, targets: np.ndarray, among: np.ndarray, nodes: np.ndarray, scores: np.ndarray
) -> None:
    for query in range(len(targets)):
        row = window.rows[targets[query]]
        for entry in range(WAYS * row.buckets):
            bucket, way = row.first + entry // WAYS, entry % WAYS
            other, weights = window.nodes[bucket, way], window.weights[bucket, way]
            if among[other]:
                count = weights[NEAR] + weights[AFTER] + weights[BEFORE]
                sizes = (row.total + SHRINKAGE) ** (1 - POWER) * (
                    window.rows[other].total + SHRINKAGE
                ) ** POWER
                nodes[query, entry], scores[query, entry] = other, count / sizes

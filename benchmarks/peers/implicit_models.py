"""`implicit`'s ALS and item-kNN as scorers, refitted on all the events before each cut-off."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tidegraph.pipelines.graph import History

Scores = Callable[[np.ndarray], np.ndarray]


def als(counts: sparse.csr_matrix) -> Scores:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(64, regularization=0.05, alpha=5, random_state=0, use_gpu=False)
        model.fit(counts.log1p(), show_progress=False)
    return lambda sources: model.user_factors[sources] @ model.item_factors.T


def item_knn(counts: sparse.csr_matrix) -> Scores:
    from implicit.nearest_neighbours import CosineRecommender

    model, weights = CosineRecommender(K=50), counts.log1p().astype(np.float64)
    model.fit(weights, show_progress=False)
    return lambda sources: (weights[sources] @ model.similarity).toarray()


class Refitted:
    def __init__(self, fit: Callable[[sparse.csr_matrix], Scores], history: History) -> None:
        self.fit, self.history = fit, history
        self.fitted: dict[int, Any] = {}

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray:
        if time not in self.fitted:
            past, nodes = self.history.log[: self.history.log.position(time)], len(self.history.nodes)
            counts = sparse.csr_matrix((np.ones(len(past), np.float32), tuple(past.ends.T)), (nodes, nodes))
            self.fitted = {time: self.fit(counts)}
        return self.fitted[time](sources)[:, targets].astype(np.float32)

"""A flat map of the embeddings, in which clusters do not hide each other as they do on two principal axes."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.manifold import smacof

SCATTER = 0.5  # a plane has less room than the embeddings, so clusters are drawn tighter


def flat_map(points: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[points, 2]. Centres keep their distances as well as a plane allows.

    A node lies among the centres it is close to, moved along its own cluster's two main axes.
    """
    apart = cdist(centres, centres)
    anchors = np.zeros((len(centres), 2))
    if apart.any():
        start = _main_axes(centres) + np.random.default_rng(0).normal(0, 1e-3 * apart.max(), anchors.shape)
        anchors = smacof(apart, init=start, n_init=1, max_iter=100)[0]
    pull = (cdist(points, centres, "sqeuclidean") + 1e-12) ** -3
    pull[np.arange(len(points)), labels] += pull.max(1)
    places = pull / pull.sum(1, keepdims=True) @ anchors
    for cluster in np.unique(labels):
        places[labels == cluster] += SCATTER * _main_axes(points[labels == cluster])
    return places


def _main_axes(points: np.ndarray) -> np.ndarray:
    centred = np.pad(points - points.mean(0), [(0, 0), (0, 1)])  # one more column, in case there is only one
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]

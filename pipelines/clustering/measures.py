"""How good a clustering is: on the graph, and against true classes."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from .traffic import by_actor


def counts(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How often each (row, column) occurs."""
    cells = rows.astype(np.int64) * shape[1] + columns
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """As `counts`, for a table with a row or a column for every node."""
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def row_maxima(votes: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each row's first column with the most votes, and those votes: both 0 in an empty row."""
    rows = np.repeat(np.arange(votes.shape[0]), np.diff(votes.indptr))
    most, columns = np.zeros(votes.shape[0], np.float32), np.full(votes.shape[0], votes.shape[1])
    np.maximum.at(most, rows, votes.data)
    leading = votes.data == most[rows]
    np.minimum.at(columns, rows[leading], votes.indices[leading])
    return np.where(most > 0, columns, 0), most


def graph_measures(traffic: np.ndarray, roles: Sequence[int] = (0, 1)) -> dict[str, float]:
    """From the events between clusters [k, k]. Conductance is the mean share of a cluster's events that leave it."""
    shares, own = (traffic + traffic.T) / (2 * traffic.sum()), by_actor(traffic, roles)
    modularity, events = (shares.diagonal() - shares.sum(1) ** 2).sum(), own.sum(1)
    inside = own.diagonal()[events > 0] / events[events > 0]
    return {"modularity": float(modularity), "conductance": float(1 - inside.mean())}


def label_measures(truth: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """ACC and macro-F1 follow the best one-to-one match; a class left without a cluster has an F1 of 0."""
    classes, truth = np.unique(truth, return_inverse=True)
    overlap = counts(truth, found, (len(classes), found.max() + 1))
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    hits = overlap[rows, columns]
    f1 = 2 * hits / (overlap.sum(1)[rows] + overlap.sum(0)[columns])
    return {
        "acc": float(hits.sum() / len(truth)),
        "nmi": float(normalized_mutual_info_score(truth, found)),
        "ari": float(adjusted_rand_score(truth, found)),
        "macro_f1": float(f1.sum() / len(classes)),
        "labelled": len(truth),
    }

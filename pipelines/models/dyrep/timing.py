"""From DyRep's intensities to a wait in ticks.

The density λ exp(−Λs) has its mean at 1/Λ, but Λ is trained to tell pairs apart and says little about bursts.
So that mean is calibrated: a median regression, the pace, weighs it with the pair's own λ and its nodes' last gaps.
"""

import numpy as np

from ...graph import History, Schema

PACE_TERMS = 5
ROUNDS = 30
RIDGE = np.diag([5.0] * (PACE_TERMS - 1) + [0.0])  # with few events, fall back on their median


def recent_gaps(history: History, schema: Schema, pairs: np.ndarray, times: np.ndarray) -> np.ndarray:
    """[pairs, 3] ticks: since the later of the two nodes' last events, and from then back to the other node's
    last event and to the same node's event before. Where there is no such event, the training span.
    """
    slots = history.latest(pairs.ravel(), history.log.position(times).repeat(2), 2).reshape(-1, 2, 2)
    rows, later = np.arange(len(pairs)), slots[:, :, 0].argmax(1)
    slots = np.column_stack([slots[rows, later, 0], slots[rows, 1 - later, 0], slots[rows, later, 1]])
    past = np.zeros(slots.shape, np.int64)
    past[slots >= 0] = history.log.time[slots[slots >= 0] // 2]
    return np.where(slots >= 0, np.column_stack([times, past[:, 0], past[:, 0]]) - past, schema.span)


def pace_terms(schema: Schema, gaps: np.ndarray, own: np.ndarray, total: np.ndarray) -> np.ndarray:
    """[pairs, PACE_TERMS]. The first of the `gaps` is what is predicted, so it is not among them."""
    sizes = np.column_stack([1 / total, own, (gaps[:, 1:] + schema.step) / schema.gap])
    return np.column_stack([np.log(sizes), np.ones(len(gaps))])


def fit_pace(schema: Schema, gaps: np.ndarray, own: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The least absolute error of the wait's logarithm, by reweighted least squares."""
    terms, wanted = pace_terms(schema, gaps, own, total), np.log(gaps[:, 0] / schema.gap)
    terms, weights = np.asfortranarray(terms), np.ones(len(wanted))  # each term's values side by side
    for _ in range(ROUNDS):
        weighted = terms.T * weights
        pace = np.linalg.solve(weighted @ terms + RIDGE, weighted @ wanted)
        weights = 1 / np.maximum(np.abs(terms @ pace - wanted), 1e-2)
    return pace


def predicted_waits(
    schema: Schema, pace: np.ndarray, gaps: np.ndarray, own: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """In ticks: at least one, and at most the training span."""
    logs = pace_terms(schema, gaps, own, total) @ pace + np.log(schema.gap)
    return np.exp(logs.clip(0, np.log(schema.span))).round().astype(np.int64)

"""PCTM (Petrov et al. 2026, arXiv 2608.19833): windowed transition counts, combined as a product of experts."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.catalogue_tasks import Sequences, Task

RECENT = 7  # on long histories, these many picks share RECENT_SHARE of the weight
RECENT_SHARE = 0.8


class Setting(NamedTuple):
    window: int
    step_power: float  # a pick d steps later counts d^−step_power
    smoothing: float  # τ
    popularity: float  # λ
    decay: float | None  # of the weight with each earlier pick; None for the weights of long histories


GRID = [
    Setting(*counting, *others)
    for counting in ((20, 1.0), (10, 0.5), (40, 0.5))
    for others in product((150, 1500, 11_250), (-0.4, -0.2, 0.0), (0.6, 0.85, None))
]


def scores(task: Task, settings: list[Setting]) -> list[float]:
    sequences, counts, results = Sequences(task), {}, []
    for setting in settings:
        if setting[:2] not in counts:
            counts[setting[:2]] = _transitions(sequences, *setting[:2])
        experts = (counts[setting[:2]] * (sequences.items / setting.smoothing)).log1p()
        prior = setting.popularity * np.log(np.bincount(sequences.item, minlength=sequences.items))
        weights = _history_weights(sequences, setting.decay)
        results.append(sequences.score(lambda users: (weights[users] @ experts).toarray() + prior))  # noqa: B023
    return results


def tuned(validation: Task, test: Task) -> float:
    return scores(test, [GRID[int(np.argmax(scores(validation, GRID)))]])[0]


def _transitions(sequences: Sequences, window: int, step_power: float) -> sparse.csr_array:
    user, item, shape = sequences.user, sequences.item, (sequences.items, sequences.items)
    counts = sparse.csr_array(shape)
    for step in range(1, window + 1):
        same = user[step:] == user[:-step]
        pairs = item[:-step][same], item[step:][same]
        counts += sparse.csr_array((np.full(same.sum(), step**-step_power), pairs), shape)
    return counts


def _history_weights(sequences: Sequences, decay: float | None) -> sparse.csr_array:
    user, lengths = sequences.user, np.bincount(sequences.user)
    back = lengths.cumsum()[user] - 1 - np.arange(len(user))
    if decay is None:
        earlier = (1 - RECENT_SHARE) / np.maximum(lengths[user] - RECENT, 1)
        weights = np.where(back < RECENT, RECENT_SHARE / RECENT, earlier)
    else:
        weights = decay**back
    return sparse.csr_array((weights / np.bincount(user, weights)[user], (user, sequences.item)))

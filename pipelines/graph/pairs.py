"""Which events have the same pair."""

import numpy as np

from ..jit import jit
from .log import EventLog

LOW = 0xFFFFFFFF


def first_of_pair(log: EventLog, undirected: bool) -> np.ndarray:
    """For each event, the first event of its pair. `np.unique` would take several times as long."""
    source, target = log.pair_ends(undirected)
    by_source, firsts = source.astype(np.int64) << 32 | np.arange(len(log)), np.empty(len(log), np.int32)
    by_source.sort()
    _fill_firsts(by_source, target[by_source & LOW], np.full(target.max(initial=0) + 1, -1), firsts)
    return firsts


def are_first(firsts: np.ndarray) -> np.ndarray:
    return firsts == np.arange(len(firsts), dtype=firsts.dtype)


@jit
def _fill_firsts(by_source: np.ndarray, targets: np.ndarray, met: np.ndarray, firsts: np.ndarray) -> None:
    """`by_source` holds source << 32 | event, ascending. `met` holds, by target, its latest source's first."""
    for index, key in enumerate(by_source):
        if met[targets[index]] >> 32 != key >> 32:
            met[targets[index]] = key
        firsts[key & LOW] = met[targets[index]] & LOW

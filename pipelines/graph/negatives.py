"""The negative sampler, for training, validation and evaluation alike."""

import numpy as np

from .log import EventLog
from .pairs import are_first


class NegativeSampler:
    """Draws from `nodes` in proportion to count^power: each alike for 0, and by degree^0.75 for 0.75."""

    def __init__(self, nodes: np.ndarray, power: float = 0.0) -> None:
        counts = np.bincount(nodes)
        self.nodes = np.flatnonzero(counts).astype(nodes.dtype)
        self._cumulative = np.cumsum(counts[self.nodes] ** power) if power else None

    def sample(self, shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        if self._cumulative is None:
            return self.nodes[rng.integers(len(self.nodes), size=shape)]
        return self.nodes[np.searchsorted(self._cumulative, rng.random(shape) * self._cumulative[-1])]


def historical_pairs(
    log: EventLog, firsts: np.ndarray, starts: np.ndarray, stops: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """[queries, 2]: a distinct pair from before each start that has no event in start..stop.

    Where a few draws find none, the source is kept and the target drawn at random.
    `firsts` is the log's `first_of_pair`.
    """
    occurrences = firsts.astype(np.int64) << 32 | np.arange(len(log))
    occurrences.sort()
    first_rows = np.flatnonzero(are_first(firsts))
    chosen = np.column_stack([log.source[starts], NegativeSampler(log.target).sample(len(starts), rng)])
    earlier = np.searchsorted(first_rows, starts)
    waiting = np.flatnonzero(earlier)
    for _ in range(20):
        rows = first_rows[rng.integers(earlier[waiting])]
        offsets = rows << 32
        absent = np.equal(
            *(np.searchsorted(occurrences, offsets + edge[waiting]) for edge in (starts, stops))
        )
        chosen[waiting[absent]] = log.ends[rows[absent]]
        waiting = waiting[~absent]
    return chosen

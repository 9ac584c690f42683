"""The negative sampler, for training, validation and evaluation alike."""

import numpy as np

from .log import EventLog


class NegativeSampler:
    """Draws from `nodes` in proportion to count^power: each alike for 0, and by degree^0.75 for 0.75."""

    def __init__(self, nodes: np.ndarray, power: float = 0.0) -> None:
        self.nodes, counts = np.unique(nodes, return_counts=True)
        self._cumulative = np.cumsum(counts**power) if power else None

    def sample(self, shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        if self._cumulative is None:
            return self.nodes[rng.integers(len(self.nodes), size=shape)]
        return self.nodes[np.searchsorted(self._cumulative, rng.random(shape) * self._cumulative[-1])]


def historical_pairs(
    log: EventLog, starts: np.ndarray, stops: np.ndarray, undirected: bool, rng: np.random.Generator
) -> np.ndarray:
    """[queries, 2]: a distinct pair from before each start that has no event in start..stop.

    Where a few draws find none, the source is kept and the target drawn at random.
    """
    _, first_rows, pairs = np.unique(log.pair_keys(undirected), return_index=True, return_inverse=True)
    occurrences = np.sort(pairs * (len(log) + 1) + np.arange(len(log)))
    first_rows.sort()
    chosen = np.column_stack([log.source[starts], NegativeSampler(log.target).sample(len(starts), rng)])
    earlier = np.searchsorted(first_rows, starts)
    waiting = np.flatnonzero(earlier)
    for _ in range(20):
        rows = first_rows[rng.integers(earlier[waiting])]
        offsets = pairs[rows] * (len(log) + 1)
        absent = np.equal(
            *(np.searchsorted(occurrences, offsets + edge[waiting]) for edge in (starts, stops))
        )
        chosen[waiting[absent]] = log.ends[rows[absent]]
        waiting = waiting[~absent]
    return chosen

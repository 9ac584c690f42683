"""Events as arrays in order of time, and the one rule that cuts them into batches."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np


@dataclass(frozen=True)
class EventLog:
    """A *position* counts the events before a point in the stream.

    A *slot* is one end of an event: 2·event for its source and 2·event + 1 for its target.
    So `slot // 2` is the event and `slot ^ 1` the other end.
    """

    ends: np.ndarray  # int32 [events, 2]: source and target
    time: np.ndarray  # int64 ticks
    kind: np.ndarray  # int16: 1 + the index in `Schema.kinds`, or 0 for any other
    goal: np.ndarray  # bool: predicted, or mere context
    features: np.ndarray  # float32 [events, features], already scaled
    value: np.ndarray  # float32: what the event is worth, or 0

    @property
    def source(self) -> np.ndarray:
        return self.ends[:, 0]

    @property
    def target(self) -> np.ndarray:
        return self.ends[:, 1]

    @property
    def slot_nodes(self) -> np.ndarray:
        return self.ends.reshape(-1)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | np.ndarray) -> "EventLog":
        return EventLog(**{name: column[rows] for name, column in vars(self).items()})

    def position(self, times: Any) -> Any:
        """How many events lie strictly before each time."""
        return np.searchsorted(self.time, times)

    def batch_start(self, positions: Any, size: int) -> Any:
        """The last batch boundary at or before each position, which must not be inside a timestamp.

        A boundary is a multiple of `size`, moved on to the end of the timestamp it falls in.
        It depends on the stream alone, not on how the stream arrived.
        """
        multiples = positions // size * size
        if not len(self):
            return multiples
        return np.where(multiples > 0, np.searchsorted(self.time, self.time[multiples - 1], "right"), 0)

    def batches(self, size: int, start: int, stop: int) -> list[tuple[int, int]]:
        """The batches between two positions; the last ends at `stop`, full or not."""
        multiples = np.arange((start // size + 1) * size, stop, size)
        inner = self.batch_start(multiples, size).clip(max=stop).tolist() if len(multiples) else []
        return list(pairwise(sorted({int(start), *inner, int(stop)})))

    def pair_ends(self, undirected: bool) -> tuple[np.ndarray, np.ndarray]:
        """Source and target or, where the direction does not count, the lower node and the higher."""
        ends = self.source, self.target
        return (np.minimum(*ends), np.maximum(*ends)) if undirected else ends

    def pair_keys(self, undirected: bool) -> np.ndarray:
        """One number for each event's pair."""
        first, second = self.pair_ends(undirected)
        return first.astype(np.int64) << 32 | second

    def queries(self, rows: np.ndarray, undirected: bool, rng: np.random.Generator) -> np.ndarray:
        """The source's slot in each goal event of `rows`. Undirected, one of the two nodes is chosen at random."""
        rows = rows[self.goal[rows]]
        return 2 * rows + (rng.integers(2, size=len(rows)) if undirected else 0)

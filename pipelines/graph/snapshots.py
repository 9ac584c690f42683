"""The events of one period as a weighted, undirected graph."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from .log import EventLog


class Snapshot:
    """Each link is listed from both ends, by source and then heaviest first. Its weight counts its events.

    A node's events with itself are left out: every node gets one self-loop in `attention_links`.
    """

    def __init__(self, source: np.ndarray, target: np.ndarray, weight: np.ndarray) -> None:
        self.source, self.target, self.weight = source, target, weight
        starts = np.flatnonzero(np.diff(source, prepend=-1))
        self.nodes = source[starts]  # those with a link, ascending
        self._offsets = np.append(starts, len(source))
        self._weight_before = np.append(0, np.cumsum(weight))
        self._degree = np.diff(self._weight_before[self._offsets])

    @classmethod
    def of(cls, events: EventLog) -> Self:
        """For the events that a model observes after training, where DuckDB may not be at hand."""
        ends = events.ends[events.source != events.target].astype(np.int64)
        keys, weight = np.unique(ends << 32 | ends[:, ::-1], return_counts=True)
        order = np.lexsort([-weight, keys >> 32])
        return cls((keys[order] >> 32).astype(np.int32), keys[order].astype(np.int32), weight[order])

    @cached_property
    def _target_places(self) -> np.ndarray:
        return np.searchsorted(self.nodes, self.target)

    def attention_links(self, nodes: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Entries of D^-½(A + I)D^-½ for those of `nodes` that have a link: the self-loop and the `most` heaviest.

        Returns each entry's row in `nodes`, its neighbour and its value.
        """
        places = np.searchsorted(self.nodes, nodes)
        rows = np.flatnonzero(np.append(self.nodes, -1)[places] == nodes)
        places = places[rows]
        counts = np.minimum(self._offsets[places + 1] - self._offsets[places], most)
        links = self._offsets[places].repeat(counts) + counted(counts)
        own = self._degree[places] + 1.0
        values = self.weight[links] / np.sqrt(
            own.repeat(counts) * (self._degree[self._target_places[links]] + 1)
        )
        return (
            np.append(rows, rows.repeat(counts)),
            np.append(nodes[rows], self.target[links]),
            np.append(1 / own, values).astype(np.float32),
        )

    def walks(self, starts: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
        """[starts, length] nodes. Each step follows a link in proportion to its weight."""
        places = [np.searchsorted(self.nodes, starts)]
        for _ in range(length - 1):
            drawn = self._weight_before[self._offsets[places[-1]]] + rng.integers(self._degree[places[-1]])
            places.append(self._target_places[np.searchsorted(self._weight_before, drawn, "right") - 1])
        return self.nodes[np.column_stack(places)]


def counted(counts: np.ndarray) -> np.ndarray:
    """0, 1, …, count − 1 for each count, joined."""
    return np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)


def prepared_snapshots(arrays: Mapping[str, np.ndarray]) -> dict[tuple[int, int], Snapshot]:
    """The snapshots that `prepare.snapshots` built, by the positions that bound them."""
    bounds = arrays["snapshot_bounds"].tolist()
    cuts = np.searchsorted(arrays["snapshot_start"], bounds[1:-1])
    columns = (np.split(arrays[f"snapshot_{name}"], cuts) for name in ("source", "target", "weight"))
    return {
        (start, stop): Snapshot(*links)
        for start, stop, *links in zip(bounds, bounds[1:], *columns, strict=False)
    }

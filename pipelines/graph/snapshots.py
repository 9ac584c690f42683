"""The events of one period as a weighted, undirected graph."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .log import EventLog


class Links(NamedTuple):
    rows: np.ndarray  # in the nodes asked about
    neighbours: np.ndarray
    values: np.ndarray
    stands_for: np.ndarray  # how many links: more than 1 in a sample


class Sample(NamedTuple):
    """At most `size` of each node's links: a run from a random place, so that each is as likely to be in it."""

    size: int
    rng: np.random.Generator

    def among(self, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each node's number of links, how many are taken and, joined, which."""
        counts = np.minimum(links, self.size)
        return counts, (self.rng.integers(links).repeat(counts) + counted(counts)) % links.repeat(counts)


class Snapshot:
    """Each link is listed from both ends, by source and then heaviest first. Its weight counts its events.

    A node's events with itself are left out: every node gets one self-loop in `attention_links`.
    """

    def __init__(self, source: np.ndarray, target: np.ndarray, weight: np.ndarray) -> None:
        self.source, self.target, self.weight = source, target, weight
        starts = np.flatnonzero(np.diff(source, prepend=-1))
        self.nodes = source[starts]  # those with a link, ascending
        self._offsets = np.append(starts, len(source))
        self._degree = np.add.reduceat(weight, starts, dtype=weight.dtype)

    @classmethod
    def of(cls, events: EventLog) -> Self:
        """For events that were not prepared, such as those observed after training. It needs no DuckDB."""
        ends = events.ends[events.source != events.target].astype(np.int64)
        keys, weight = np.unique(ends << 32 | ends[:, ::-1], return_counts=True)
        order = np.argsort((keys >> 32 << 32) - weight, kind="stable")
        return cls(*(column[order].astype(np.int32) for column in (keys >> 32, keys, weight)))

    def _places(self, nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.nodes, nodes.astype(self.nodes.dtype))  # or all nodes would be converted

    @cached_property
    def _weight_before(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.weight))

    def attention_links(self, nodes: np.ndarray, most: int, sample: Sample | None = None) -> Links:
        """Entries of D^-½(A + I)D^-½ for those of `nodes` that have a link: the self-loop and the `most` heaviest."""
        places = self._places(nodes)
        rows = np.flatnonzero(places < len(self.nodes))
        rows = rows[self.nodes[places[rows]] == nodes[rows]]
        places = places[rows]
        heaviest = np.minimum(self._offsets[places + 1] - self._offsets[places], most)
        counts, ranks = sample.among(heaviest) if sample else (heaviest, counted(heaviest))
        links = self._offsets[places].repeat(counts) + ranks
        own, theirs = self._degree[places] + 1.0, self._degree[self._places(self.target[links])] + 1
        values = self.weight[links] / np.sqrt(own.repeat(counts) * theirs)
        return Links(
            np.append(rows, rows.repeat(counts)),
            np.append(nodes[rows], self.target[links]),
            np.append(1 / own, values).astype(np.float32),
            np.append(np.ones(len(rows)), (heaviest / counts).repeat(counts)).astype(np.float32),
        )

    def walks(self, starts: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
        """[starts, length] nodes. Each step follows a link in proportion to its weight."""
        nodes = [starts]
        for _ in range(length - 1):
            places = self._places(nodes[-1])
            drawn = self._weight_before[self._offsets[places]] + rng.integers(self._degree[places])
            nodes.append(self.target[np.searchsorted(self._weight_before, drawn, "right") - 1])
        return np.column_stack(nodes)


def counted(counts: np.ndarray) -> np.ndarray:
    """0, 1, …, count − 1 for each count, joined."""
    return np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)


def prepared_snapshots(arrays: Mapping[str, np.ndarray]) -> dict[tuple[int, int], Snapshot]:
    """The snapshots that `prepare.snapshots` built, by the positions that bound them."""
    bounds = arrays["snapshot_bounds"].tolist()
    cuts = arrays["snapshot_cuts"]
    columns = (np.split(arrays[f"snapshot_{name}"], cuts) for name in ("source", "target", "weight"))
    return {
        (start, stop): Snapshot(*links)
        for start, stop, *links in zip(bounds, bounds[1:], *columns, strict=False)
    }

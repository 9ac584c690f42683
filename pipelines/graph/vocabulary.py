"""The map between users' ids, which are text, and node numbers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa

from ..ids import StoredIds
from .arrays import grow

UNKNOWN = 0  # the number of every id never seen, and of padding; it has no events
SOURCE, TARGET = 0, 1


class Vocabulary:
    """Nodes are numbered from 1 in order of first appearance, and never renumbered.

    The two sides of a bipartite log have ids of their own: user 1 is not item 1.
    """

    def __init__(self, bipartite: bool, ids: Sequence[str | None] = (), sides: Iterable[int] = ()) -> None:
        self.bipartite = bipartite
        self._ids = np.array([None, *ids], object)
        self._sides = np.array([SOURCE, *sides], np.int8)
        self._size = len(self._ids)
        self._numbers: dict[int, dict[str, int]] = {SOURCE: {}, TARGET: {}}
        for node, (name, side) in enumerate(zip(self._ids, self._sides.tolist(), strict=True)):
            if name is not None:
                self._numbers[side][name] = node
        self._stored = {side: StoredIds(numbers) for side, numbers in self._numbers.items()}

    def __len__(self) -> int:
        return self._size

    def __deepcopy__(self, memo: dict[int, Any]) -> "Vocabulary":
        twin = copy(self)
        twin._ids, twin._sides = self._ids.copy(), self._sides.copy()
        twin._numbers = {side: numbers.copy() for side, numbers in self._numbers.items()}
        twin._stored = {side: StoredIds(numbers) for side, numbers in twin._numbers.items()}
        return twin

    @property
    def sides(self) -> np.ndarray:
        return self._sides[: self._size]

    def side(self, role: int) -> int:
        return role if self.bipartite else SOURCE

    def are_targets(self) -> np.ndarray:
        """By node, whether it is on the targets' side."""
        on_side = self.sides == self.side(TARGET)
        on_side[UNKNOWN] = False
        return on_side

    def encode(self, ids: Iterable[str], role: int) -> np.ndarray:
        """For ids as they are stored. Those that a user gives go through `find`."""
        numbers = self._numbers[self.side(role)]
        return np.array([numbers.get(name, UNKNOWN) for name in ids], np.int32)

    def find(self, given: list[str], role: int) -> np.ndarray:
        """As `encode`, for ids in any spelling."""
        return self.encode(self.as_stored(given, role), role)

    def as_stored(self, given: list[str], role: int) -> list[str]:
        return self._stored[self.side(role)].match(given)

    def add(self, name: str, role: int) -> int:
        """The node's number, which is a new one if it has none yet."""
        node = self._numbers[self.side(role)].setdefault(name, self._size)
        if node == self._size:
            self._size += 1
            self._ids, self._sides = grow(self._ids, self._size), grow(self._sides, self._size)
            self._ids[node], self._sides[node] = name, self.side(role)
        return node

    @contextmanager
    def visitor(self) -> Iterator[int]:
        """Lends the next number to a source without an id."""
        node = self._size
        self._ids, self._sides = grow(self._ids, node + 1), grow(self._sides, node + 1)
        self._ids[node], self._sides[node], self._size = None, SOURCE, node + 1
        try:
            yield node
        finally:
            self._size = node

    def erase(self, node: int) -> None:
        del self._numbers[int(self._sides[node])][self._ids[node]]
        self._ids[node] = None

    def decode(self, nodes: np.ndarray) -> pa.Array:
        return pa.array(self._ids[nodes], pa.string())

    def side_names(self, nodes: np.ndarray) -> pa.Array:
        return pa.array(["source", "target"] if self.bipartite else ["node"]).take(self.sides[nodes])

    def to_table(self) -> pa.Table:
        nodes = np.arange(1, self._size)
        return pa.table({"id": self.decode(nodes), "side": self.sides[nodes]})

    @classmethod
    def from_table(cls, table: pa.Table, bipartite: bool) -> "Vocabulary":
        return cls(bipartite, table["id"].to_pylist(), table["side"].to_pylist())

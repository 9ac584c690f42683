"""Everything a model has observed: events, ids and the node table."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save_file

from .arrays import grow
from .catalogue import Catalogue
from .directory import Directory
from .log import EventLog
from .log_files import read_log, write_log
from .neighbours import NeighbourIndex
from .pairs import first_of_pair
from .schema import Schema
from .vocabulary import TARGET, UNKNOWN, Vocabulary

NEVER = np.iinfo(np.int64).max
DIRECTORY, LOG = "directory.parquet", "history"


class History:
    """Grows at its end only. Every question names a position and is answered from the events before it."""

    def __init__(
        self,
        log: EventLog,
        nodes: Vocabulary,
        node_features: np.ndarray,
        catalogue: Catalogue | None = None,
        cache: Path | None = None,
    ) -> None:
        self.nodes = nodes
        self.catalogue = catalogue or Catalogue()
        self.directory = Directory()
        self.cache = cache  # a folder for state that is slow to rebuild
        self._supposed = 0
        self.last_node_table: pa.Table | None = None  # each slice of a log brings the same one again
        self.node_features = node_features  # scaled; zero, the mean, for a node that has none
        log = EventLog(**{name: np.require(column, None, ["C", "W"]) for name, column in vars(log).items()})
        self.log = self._buffer = log  # not copied: it has no room to spare, so `append` never writes to it
        self._first_slot = np.empty(0, np.int64)
        self._index = NeighbourIndex()
        self._firsts: dict[bool, np.ndarray] = {}
        self._take_in(0)

    def __len__(self) -> int:
        return len(self.log)

    def __deepcopy__(self, memo: dict[int, Any]) -> "History":
        return self.with_log(self.log)

    def with_log(self, log: EventLog) -> "History":
        """A separate history of other events among the same nodes."""
        history = History(log, deepcopy(self.nodes), self.node_features.copy(), self.catalogue, self.cache)
        history.last_node_table, history.directory = self.last_node_table, self.directory
        return history

    def append(self, events: EventLog) -> None:
        """Add events no earlier than the newest, among nodes already in the vocabulary."""
        start, stop = len(self), len(self) + len(events)
        self._buffer = EventLog(**{name: grow(column, stop) for name, column in vars(self._buffer).items()})
        for name, column in vars(self._buffer).items():
            column[start:stop] = getattr(events, name)
        self.log = self._buffer[:stop]
        self._firsts.clear()
        self._take_in(start)

    @property
    def settled(self) -> int:
        """How many of the events have happened. Any others are only supposed."""
        return len(self) - self._supposed

    @contextmanager
    def supposing(self, events: EventLog) -> Iterator[None]:
        """As `append`, but afterwards no trace of the events is left."""
        start, firsts = len(self), self._firsts
        self._firsts, self._supposed = {}, len(events)
        try:
            self.append(events)
            yield
        finally:
            self.latest(np.array([UNKNOWN]), start, 0)  # takes the index back while it can still read them
            nodes = events.slot_nodes
            self._first_slot[nodes[self._first_slot[nodes] >= 2 * start]] = NEVER
            self.log, self._firsts, self._supposed = self._buffer[:start], firsts, 0

    def add_new_nodes(self) -> None:
        """Make room for the nodes that have joined the vocabulary."""
        self.node_features = grow(self.node_features, len(self.nodes))
        self._first_slot = grow(self._first_slot, len(self.nodes), NEVER)
        self._index.reserve(2 * len(self), len(self.nodes))

    def _take_in(self, start: int) -> None:
        self.add_new_nodes()
        np.minimum.at(self._first_slot, self.log[start:].slot_nodes, np.arange(2 * start, 2 * len(self)))

    def known(self, position: int) -> np.ndarray:
        """The nodes with an event before the position."""
        return np.flatnonzero(self._first_slot < 2 * position).astype(np.int32)

    def is_known(self, nodes: Any, positions: Any) -> Any:
        return self._first_slot[nodes] < 2 * positions

    def first_slots(self, nodes: np.ndarray) -> np.ndarray:
        return self._first_slot[nodes]

    def known_sources(self, position: int) -> np.ndarray:
        nodes = self.known(position)
        return nodes[self.nodes.sides[nodes] != TARGET]

    def known_targets(self, position: int) -> np.ndarray:
        nodes = self.known(position)
        return nodes[self.nodes.sides[nodes] == self.nodes.side(TARGET)]

    def catalogue_targets(self) -> np.ndarray:
        """The targets in the node table, with or without an event."""
        nodes = self.catalogue.nodes
        return nodes[self.nodes.sides[nodes] == self.nodes.side(TARGET)]

    def first_of_pair(self, undirected: bool) -> np.ndarray:
        """For each event, the first event of its pair. It takes a sort of the log, so it is kept."""
        if undirected not in self._firsts:
            self._firsts[undirected] = first_of_pair(self.log, undirected)
        return self._firsts[undirected]

    def pair_first_times(self, events: np.ndarray, undirected: bool) -> np.ndarray:
        return self.log.time[self.first_of_pair(undirected)[events]]

    def latest(self, nodes: np.ndarray, positions: Any, count: int) -> np.ndarray:
        """[nodes, count]: each node's slots before its position, newest first, padded with -1."""
        positions = np.full(len(nodes), positions, np.int64)
        return self._index.latest(self.log.slot_nodes, nodes.astype(np.int32), positions, count)

    def slot_lists(self, nodes: np.ndarray, positions: Any) -> tuple[np.ndarray, np.ndarray]:
        """For a kernel that walks back in time: each node's newest slot, and by slot the same node's one before."""
        return self.latest(nodes, positions, 1)[:, 0].copy(), self._index.earlier

    def degree(self, node: int, position: int) -> int:
        self.latest(np.array([node]), position, 0)
        return self._index.degree(node)

    def slots_of(self, node: int, position: int, most: int = NEVER) -> np.ndarray:
        """One node's slots before the position, newest first."""
        return self.latest(np.array([node]), position, min(self.degree(node, position), most))[0]

    def partners_of(self, node: int, position: int, undirected: bool, most: int = NEVER) -> np.ndarray:
        """The target of each event the node started, newest first. Undirected, either end starts it."""
        slots = self.slots_of(node, position, most)
        return self.log.slot_nodes[(slots if undirected else slots[slots % 2 == 0]) ^ 1]

    def save(self, folder: Path) -> None:
        write_log(self.log, folder / LOG)
        save_file({"node_features": self.node_features[: len(self.nodes)]}, folder / "history.safetensors")
        pq.write_table(self.directory.of_nodes(self.nodes).table, folder / DIRECTORY)
        pq.write_table(
            self.nodes.to_table(), folder / "nodes.parquet", compression="zstd", use_dictionary=["side"]
        )
        pq.write_table(self.catalogue.table, folder / "catalogue.parquet")

    @classmethod
    def load(cls, folder: Path, schema: Schema) -> "History":
        log, node_features = read_arrays(folder)
        nodes = Vocabulary.from_table(read_nodes(folder), schema.bipartite)
        listed = pq.ParquetFile(folder / "catalogue.parquet").read() if schema.has_catalogue else None
        history = cls(log, nodes, node_features, Catalogue(listed))
        if (folder / DIRECTORY).exists():  # from format 4
            history.directory = Directory(pq.ParquetFile(folder / DIRECTORY).read())
        return history


def read_arrays(folder: Path) -> tuple[EventLog, np.ndarray]:
    """The events and the node features of a saved history. Up to format 4, one file has both."""
    arrays = load_file(folder / "history.safetensors")
    node_features = arrays.pop("node_features")
    if not arrays:
        return read_log(folder / LOG), node_features
    return EventLog(**{"value": np.zeros(len(arrays["time"]), np.float32)} | arrays), node_features


def read_nodes(folder: Path) -> pa.Table:
    """The vocabulary of a saved history."""
    return pq.ParquetFile(folder / "nodes.parquet").read()

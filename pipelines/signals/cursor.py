"""The tallies as of one position in a history."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..graph import UNKNOWN, History, Schema
from .pair_table import find_all, truncate
from .tallies import NODE_TABLES, Stream, Tallies, advance, own_node_columns, scales

EVENTS_AT_ONCE = (
    2**24
)  # the tables grow by this many pairs at a time, which take no memory until they are used
LOST = 2**62  # the position while a kernel moves the tallies: if it is interrupted, they start again


class Cursor:
    """Tallies only move forward. To go back they start again, from the bookmark if there is one."""

    def __init__(self, history: History, schema: Schema) -> None:
        self.history, self.schema = history, schema
        self.tallies, self.position = Tallies.empty(schema), 0
        self.drop_bookmark()

    def bookmark(self, position: int) -> None:
        """Keep a copy of the tallies from when they next pass this position, unless an earlier one is kept."""
        if not self._saved or position < self._saved[1]:
            self._bookmark = position

    def drop_bookmark(self) -> None:
        self._bookmark = LOST
        self._saved: tuple[Tallies, int] | None = None

    @contextmanager
    def moving(self, start: int, stop: int) -> Iterator[None]:
        """For a kernel that takes the tallies from `start` to `stop`, at most EVENTS_AT_ONCE further."""
        self._seek(start)
        self._reserve(stop - start)
        if stop > start:
            self.position = LOST
        yield
        self.position = stop

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Afterwards the tallies are as they were before the history's supposed events."""
        settled = self.history.settled
        self._seek(settled)
        ends, pairs = self.history.log.ends[settled:], self.tallies.pairs.rows
        rows = np.zeros(2 * len(ends), np.int64)
        find_all(self.tallies.pairs, np.concatenate([ends, ends[:, ::-1]]), rows)
        self._reserve(len(ends))
        touched = dict.fromkeys(NODE_TABLES, np.append(UNKNOWN, ends)) | {"by_pair": rows}
        saved = {name: getattr(self.tallies, name)[places] for name, places in touched.items()}
        try:
            yield
        finally:
            if settled < self.position < LOST:
                for name, places in touched.items():
                    getattr(self.tallies, name)[places] = saved[name]
                self.tallies.by_pair[pairs : self.tallies.pairs.rows] = 0
                truncate(self.tallies.pairs, pairs)
                self.position = settled

    def stream(self) -> Stream:
        log, schema = self.history.log, self.schema
        arrays = log.ends, log.time, log.kind, log.goal, log.features, self.history.node_features
        form = schema.undirected, schema.bipartite, schema.clock.calendar, len(schema.kinds)
        return Stream(*arrays, self.history.settled, *form, own_node_columns(schema), *scales(schema))

    def _seek(self, position: int) -> None:
        if position < self.position:
            self.tallies, self.position = Tallies.empty(self.schema), 0
            if self._saved and self._saved[1] <= position:
                self.tallies, self.position = self._saved[0].copy(), self._saved[1]
        if self.position <= self._bookmark <= position:
            self._advance(self._bookmark)
            self.drop_bookmark()
            self._saved = self.tallies.copy(), self.position
        self._advance(position)

    def _advance(self, position: int) -> None:
        while (start := self.position) < position:
            self._reserve(min(len(self.history) - start, EVENTS_AT_ONCE))
            stop, self.position = min(position, start + EVENTS_AT_ONCE), LOST
            advance(self.tallies, self.stream(), start, stop)
            self.position = stop

    def _reserve(self, events: int) -> None:
        ends = 1 + self.schema.undirected
        self.tallies = self.tallies.grown_for(
            len(self.history.nodes), events * ends, len(self.history) * ends
        )

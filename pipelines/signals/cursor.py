"""The tallies as of one position in a history."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ..graph import UNKNOWN, History, Schema
from .bookmarks import Bookmark, SavedTallies
from .pair_table import find_all, truncate
from .tallies import NODE_TABLES, Stream, Tallies, advance, own_node_columns, scales

EVENTS_AT_ONCE = (
    2**24
)  # the tables grow by this many pairs at a time, which take no memory until they are used
LOST = 2**62  # the position while a kernel moves the tallies: if it is interrupted, they start again
# Where the history has a cache, the tallies are saved a little short of a position that took long to reach.
# That leaves room for going back, and for late events.
FEWEST_SAVED, SAVED_AT, SAVED_AGAIN_UNDER = 250_000, 0.92, 0.8
NEAR = 0.03  # of the events, which take less time to replay than a bookmark takes to write


class Cursor:
    """Tallies only move forward. To go back they start again, from the bookmark or the saved ones if they can."""

    def __init__(self, history: History, schema: Schema) -> None:
        self.history, self.schema = history, schema
        self.tallies, self.position = Tallies.empty(schema), 0
        cache = history.cache if len(history) >= FEWEST_SAVED else None
        self._saved = SavedTallies(cache / "tallies") if cache else None
        self.drop_bookmark()

    def bookmark(self, position: int) -> None:
        """Keep a copy of the tallies from when they next pass this position, unless an earlier one is kept."""
        is_near_saved = self._saved and 0 <= position - self._saved.position() < NEAR * position
        if not is_near_saved and (not self._bookmark or position < self._bookmark.position):
            self._wanted = position

    def drop_bookmark(self) -> None:
        self._wanted = LOST
        self._bookmark: Bookmark | None = None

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
        if position < self.position or (position and not self.position):
            self._start_again(position)
        if self.position <= self._wanted <= position:
            self._advance(self._wanted)
            self.drop_bookmark()
            folder = self._saved.path.parent if self._saved else None
            with suppress(OSError):  # a full disk costs only time
                self._bookmark = Bookmark(self.tallies, self.position, folder)
        self._advance(position)

    def _start_again(self, position: int) -> None:
        spare, self.position = self.tallies if self.position < LOST else Tallies.empty(self.schema), LOST
        restored, start = None, 0
        if self._bookmark and (start := self._bookmark.position) <= position:
            restored = self._bookmark.restore(spare)
        elif self._saved and 0 < (start := self._saved.position()) <= position:
            restored = self._saved.restore(spare, self.stream(), start)
        self.tallies, self.position = (restored, start) if restored else (Tallies.empty(self.schema), 0)
        del spare
        if self._saved and position >= FEWEST_SAVED and self.position < SAVED_AGAIN_UNDER * position:
            self._advance(int(SAVED_AT * position))
            self._saved.save(self.tallies, self.stream(), self.position)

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

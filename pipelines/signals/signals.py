"""Moves the tallies along a history, and answers questions from them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..graph import History, Schema
from .factors import fit_factors, fold_in, last_fit
from .features import describe, signal_of_each_column
from .retrieval import MOST_FOUND, POPULAR_REFRESH, gather, popular_targets
from .surroundings import OWN_EVENTS, Surroundings
from .tallies import Stream, Tallies, advance, scales

QUERIES_AT_ONCE = 1024
EVENTS_AT_ONCE = 200_000  # room is made for this many new pairs at a time
NEAREST, NEAREST_AMONG = 50, 4096


class Signals:
    """Times within a call ascend. A question about an earlier time than the last starts the tallies again."""

    def __init__(self, history: History, schema: Schema) -> None:
        self.history, self.schema = history, schema
        self.width = len(signal_of_each_column(schema))
        self._tallies, self._position = Tallies.empty(schema), 0
        self._around = Surroundings.blank(0)
        self._factors: tuple[int, np.ndarray] = (-1, np.empty(0))  # with the position they were made at
        self._popular = self._factors

    def features(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        """[Q, C, width] for `targets` [Q, C]."""
        rows = np.empty((*targets.shape, self.width), np.float32)
        sources, targets, times = (
            _plain(sources, np.int32),
            _plain(targets, np.int32),
            _plain(times, np.int64),
        )
        positions = self.history.log.position(times)
        for part, start, own in self._walk(sources, positions, last_fit(positions)):
            factors = self.factors(positions[part.start])
            tastes = fold_in(factors, self.history.log.slot_nodes, own)
            queries = start, positions[part], sources[part], own, times[part], targets[part]
            describe(self._tallies, self._stream(), self._around, factors, tastes, *queries, rows[part])
        return rows

    def candidates(
        self, sources: np.ndarray, times: np.ndarray, count: int, nearest: np.ndarray | None = None
    ) -> np.ndarray:
        """[Q, count] likely targets, the likeliest first, padded with UNKNOWN. `nearest` [Q, any] join them."""
        chosen, sources = np.zeros((len(sources), count), np.int32), _plain(sources, np.int32)
        nearest = _plain(chosen[:, :0] if nearest is None else nearest, np.int32)
        positions = self.history.log.position(times)
        for part, start, own in self._walk(sources, positions, positions // POPULAR_REFRESH):
            found = np.zeros((len(own), MOST_FOUND), np.int64)
            channels = self.history.nodes.sides, self._popular_at(positions[part.start]), nearest[part]
            gather(
                self._tallies,
                self._stream(),
                self._around,
                *channels,
                start,
                positions[part],
                sources[part],
                own,
                found,
            )
            best = np.sort(found[:, : max(np.count_nonzero(found.any(0)), count)])[:, : -count - 1 : -1]
            chosen[part, : best.shape[1]] = best & 0xFFFFFFFF
        return chosen

    def embed(self, nodes: np.ndarray, time: int) -> np.ndarray:
        """Unit vectors: a node's own factors, or those of its partners for a source or a newer node."""
        position = int(self.history.log.position(time))
        factors, slot_nodes = self.factors(position), self.history.log.slot_nodes
        own = factors[np.where(nodes < len(factors), nodes, 0)]
        lengths = np.linalg.norm(own, axis=1, keepdims=True)
        own /= np.maximum(lengths, 1e-12)
        inferred = np.flatnonzero(lengths[:, 0] == 0)
        for rows in np.array_split(inferred, len(inferred) // QUERIES_AT_ONCE + 1):
            own[rows] = fold_in(factors, slot_nodes, self.history.latest(nodes[rows], position, OWN_EVENTS))[
                :, 0
            ]
        return own

    def nearest(self, sources: np.ndarray, time: int) -> np.ndarray:
        """[Q, at most NEAREST] targets closest to each source's embedding, among those the factors know best."""
        scores = self.embed(sources, time) @ self._best_factors
        count = min(NEAREST, scores.shape[1])
        best = np.argpartition(-scores, count - 1)[:, :count]
        return self._best_known[np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)]

    def ticks_ago(self, closeness: float) -> int:
        """The time behind a closeness feature, to seven digits."""
        long_ago, instant, _ = scales(self.schema)
        return round(long_ago / closeness - instant)

    def factors(self, position: int) -> np.ndarray:
        if (fitted := last_fit(position)) != self._factors[0]:
            self._factors = fitted, fit_factors(self.history.log[:fitted], self.schema.bipartite)
            self._best_known = np.argsort(-np.square(self._factors[1]).sum(1), kind="stable")[:NEAREST_AMONG]
            self._best_factors = self._factors[1][self._best_known].T.copy()
        return self._factors[1]

    def _popular_at(self, position: int) -> np.ndarray:
        if (counted := position // POPULAR_REFRESH * POPULAR_REFRESH) != self._popular[0]:
            self._popular = counted, popular_targets(self.history.log[:counted], self.schema.undirected)
        return self._popular[1]

    def _walk(
        self, sources: np.ndarray, positions: np.ndarray, blocks: np.ndarray
    ) -> Iterator[tuple[slice, int, np.ndarray]]:
        """Runs of queries in one block, each with the tallies' position and its sources' latest slots.

        The caller's kernel must leave the tallies at the run's last position.
        """
        changes = np.flatnonzero(np.diff(blocks) | np.diff(positions // EVENTS_AT_ONCE)) + 1
        for first, stop in pairwise(
            [*sorted({*range(0, len(sources), QUERIES_AT_ONCE), *changes}), len(sources)]
        ):
            start, end = int(positions[first]), int(positions[stop - 1])
            self._seek(start)
            self._make_room(end - start)
            self._position = len(self.history) + 2**62  # if the kernel is interrupted, start again next time
            yield (
                slice(first, stop),
                start,
                self.history.latest(sources[first:stop], positions[first:stop], OWN_EVENTS),
            )
            self._position = end

    def _seek(self, position: int) -> None:
        if position < self._position:
            self._tallies, self._position = Tallies.empty(self.schema), 0
        while self._position < position:
            stop = min(position, self._position + EVENTS_AT_ONCE)
            self._make_room(stop - self._position)
            advance(self._tallies, self._stream(), self._position, stop)
            self._position = stop

    def _make_room(self, events: int) -> None:
        self._tallies = self._tallies.with_room_for(
            len(self.history.nodes), events * (1 + self.schema.undirected)
        )
        if len(self._around.marks) < len(self.history.nodes):
            self._around = Surroundings.blank(len(self._tallies.roles))

    def _stream(self) -> Stream:
        log, schema = self.history.log, self.schema
        arrays = log.ends, log.time, log.kind, log.goal, log.features, self.history.node_features
        return Stream(
            *arrays,
            schema.undirected,
            schema.bipartite,
            schema.clock.calendar,
            len(schema.kinds),
            *scales(schema),
        )


def _plain(array: np.ndarray, dtype: type) -> np.ndarray:
    """One type and layout, so that each kernel is compiled once."""
    return np.require(array, dtype, ["C", "W"])

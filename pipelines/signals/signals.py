"""Moves the tallies along a history, and answers questions from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np

from ..cores import on_all_cores
from ..graph import History, Schema
from ..graph.arrays import slices
from .cursor import EVENTS_AT_ONCE, Cursor
from .factors import OVERALL, Factors, fit_factors, fold_in, last_fit
from .features import fill_rows, signal_of_each_column
from .neighbourhood import OWN_EVENTS, Neighbourhood
from .retrieval import MOST_FOUND, POPULAR_REFRESH, find_candidates, popular_targets
from .tallies import Stream, Tallies

QUERIES_AT_ONCE = 1024
SHORTLISTS_AT_ONCE = 128


class Signals:
    """Times within a call ascend. Threads may share the time that was last asked about."""

    def __init__(self, history: History, schema: Schema) -> None:
        self.history, self.schema = history, schema
        self.width = len(signal_of_each_column(schema))
        self.cursor = Cursor(history, schema)
        self._spare: list[Neighbourhood] = []
        self._factors: dict[int, Factors] = {}  # by the position they were made at
        self._popular = (-1, np.empty(0))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Signals":
        """The copy starts afresh, since its history is about to differ."""
        return Signals(deepcopy(self.history, memo), self.schema)

    def features(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        """[Q, C, width] for `targets` [Q, C]."""
        rows = np.empty((*targets.shape, self.width), np.float32)
        sources, targets, times = (
            _plain(sources, np.int32),
            _plain(targets, np.int32),
            _plain(times, np.int64),
        )
        positions = self.history.log.position(times)
        for part, state, own in self._walk(sources, positions, last_fit(positions)):
            factors = self.factors(positions[part.start]).vectors
            profiles = fold_in(factors, self.history.log.slot_nodes, own)
            queries = positions[part], sources[part], own, times[part], targets[part]
            fill_rows(*state, factors, profiles, *queries, rows[part])
        return rows

    def candidates(
        self, sources: np.ndarray, times: np.ndarray, count: int, nearest: np.ndarray | None = None
    ) -> np.ndarray:
        """[Q, count] likely targets, the likeliest first, padded with UNKNOWN. `nearest` [Q, any] join them."""
        chosen, sources = np.zeros((len(sources), count), np.int32), _plain(sources, np.int32)
        nearest = _plain(chosen[:, :0] if nearest is None else nearest, np.int32)
        positions = self.history.log.position(times)
        for part, state, own in self._walk(sources, positions, positions // POPULAR_REFRESH):
            found = np.zeros((len(own), MOST_FOUND), np.int64)
            channels = self.history.nodes.sides, self._popular_at(positions[part.start]), nearest[part]
            find_candidates(*state, *channels, positions[part], sources[part], own, found)
            best = np.sort(found[:, : max(np.count_nonzero(found.any(0)), count)])[:, : -count - 1 : -1]
            chosen[part, : best.shape[1]] = best & 0xFFFFFFFF
        return chosen

    def shortlists(self, sources: np.ndarray, time: int, count: int) -> np.ndarray:
        """`candidates` with the nearest embeddings among them, ascending."""
        factors = self.factors(int(self.history.log.position(time)))

        def shortlist(part: slice) -> np.ndarray:
            some = sources[part]
            nearest = factors.nearest(self.embed(some, time))
            return np.sort(self.candidates(some, np.full(len(some), time), count, nearest))

        return np.concatenate(on_all_cores(shortlist, slices(len(sources), SHORTLISTS_AT_ONCE)))

    def embed(self, nodes: np.ndarray, time: int) -> np.ndarray:
        """Unit vectors: a node's own factors, or those of its partners for a source or a newer node."""
        position = int(self.history.log.position(time))
        factors, slot_nodes = self.factors(position).vectors, self.history.log.slot_nodes
        own = factors[np.where(nodes < len(factors), nodes, 0)]
        lengths = np.linalg.norm(own, axis=1, keepdims=True)
        own /= np.maximum(lengths, 1e-12)
        inferred = np.flatnonzero(lengths[:, 0] == 0)
        for rows in np.array_split(inferred, len(inferred) // QUERIES_AT_ONCE + 1):
            own_slots = self.history.latest(nodes[rows], position, OWN_EVENTS)
            own[rows] = fold_in(factors, slot_nodes, own_slots)[:, OVERALL]
        return own

    def factors(self, position: int) -> Factors:
        """The last two fits are kept, since evaluation goes over the same events several times."""
        if (fitted := last_fit(position)) not in self._factors:
            latest = dict(list(self._factors.items())[-1:])
            self._factors = latest | {
                fitted: Factors(fit_factors(self.history.log[:fitted], self.schema.bipartite))
            }
        return self._factors[fitted]

    def _popular_at(self, position: int) -> np.ndarray:
        if (counted := position // POPULAR_REFRESH * POPULAR_REFRESH) != self._popular[0]:
            self._popular = counted, popular_targets(self.history.log[:counted], self.schema.undirected)
        return self._popular[1]

    def _walk(
        self, sources: np.ndarray, positions: np.ndarray, blocks: np.ndarray
    ) -> Iterator[tuple[slice, tuple[Tallies, Stream, Neighbourhood], np.ndarray]]:
        """Runs of queries in one block, each with what a kernel works on and its sources' latest slots.

        The tallies stand at the run's first position, and the caller's kernel must leave them at its last.
        """
        changes = np.flatnonzero(np.diff(blocks) | np.diff(positions // EVENTS_AT_ONCE)) + 1
        firsts = sorted({*range(0, len(sources), QUERIES_AT_ONCE), *changes})
        for first, stop in pairwise([*firsts, len(sources)]):
            own = self.history.latest(sources[first:stop], positions[first:stop], OWN_EVENTS)
            with (
                self.cursor.moving(int(positions[first]), int(positions[stop - 1])),
                self._scratch() as neighbourhood,
            ):
                yield slice(first, stop), (self.cursor.tallies, self.cursor.stream(), neighbourhood), own

    @contextmanager
    def _scratch(self) -> Iterator[Neighbourhood]:
        """Each thread borrows its own."""
        try:
            neighbourhood = self._spare.pop()
        except IndexError:
            neighbourhood = Neighbourhood.blank(0)
        if len(neighbourhood.rows) < len(self.history.nodes):
            neighbourhood = Neighbourhood.blank(len(self.cursor.tallies.roles))
        yield neighbourhood
        self._spare.append(neighbourhood)


def _plain(array: np.ndarray, dtype: type) -> np.ndarray:
    """One type and layout, so that each kernel is compiled once."""
    return np.require(array, dtype, ["C", "W"])

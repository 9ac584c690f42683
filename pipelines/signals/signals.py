"""Moves the tallies along a history, and answers questions from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np

from ..graph import UNKNOWN, History, Schema
from ..graph.arrays import slices, unit_length
from .content import Content, content_fields
from .cursor import EVENTS_AT_ONCE, Cursor
from .evidence import Evidence
from .factors import OVERALL, Factors, fit_factors, fold_in, last_fit
from .features import columns, fill_rows
from .features.likeness import FAST, LANES, LIKENESS_COLUMNS, MOST_PICKS, fill_likeness
from .logarithm import take_logs
from .neighbourhood import OWN_EVENTS, Neighbourhood
from .retrieval import MOST_FOUND, NEAREST, POPULAR, POPULAR_REFRESH, find_candidates, popular_targets
from .tallies import Stream, Tallies

QUERIES_AT_ONCE = 1024
# What the nearest targets add to a priority in retrieval, over 10 + their rank.
BY_FACTORS, BY_CONTENT, BY_MODEL = 0.5, 1.0, 3.0
LOOKALIKES = 30
SMALL_FIT = 2**20  # bytes


class Signals:
    """Times within a call ascend. Threads may share the time that was last asked about."""

    def __init__(self, history: History, schema: Schema) -> None:
        self.history, self.schema = history, schema
        self.columns = columns(schema)
        self.width = len(self.columns)
        self._content: Content | None = None
        self.cursor = Cursor(history, schema)
        self._spare: list[Neighbourhood] = []
        self._factors: dict[int, Factors] = {}  # by the position they were made at
        self._popular = (-1, np.empty(0, np.int32))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Signals":
        """The copy starts afresh, since its history is about to differ."""
        return Signals(deepcopy(self.history, memo), self.schema)

    def features(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, spare: int = 0
    ) -> np.ndarray:
        """[Q, C, width + spare] for `targets` [Q, C]. The spare columns are the caller's to fill."""
        rows = np.empty((*targets.shape, self.width + spare), np.float32)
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
            if content := self.content():
                self._fill_likeness(content, sources[part], self._picks(own), targets[part], rows[part])
        return rows

    def candidates(
        self,
        sources: np.ndarray,
        times: np.ndarray,
        count: int,
        favourites: np.ndarray,
        repeats: bool = True,
        among: np.ndarray | None = None,
    ) -> np.ndarray:
        """[Q, count] likely targets, the likeliest first, padded with UNKNOWN.

        A model's own `favourites` [Q, any] join them. Without `repeats`, the source's earlier targets come last.
        `among` says by node which may be chosen; as many as it allows are then found.
        """
        found, _, _ = self._retrieve(sources, times, count, favourites, repeats, among, 0)
        return (np.sort(found)[:, ::-1] & 0xFFFFFFFF).astype(np.int32)

    def evidence(
        self,
        sources: np.ndarray,
        times: np.ndarray,
        count: int,
        favourites: np.ndarray | None,
        repeats: bool,
        among: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `candidates` in no order, and log(1 + x) of their `Evidence`. No `favourites` means no search at all."""
        _, targets, evidence = self._retrieve(sources, times, count, favourites, repeats, among, count)
        take_logs(evidence.reshape(1, -1), evidence.size)
        return targets, evidence

    def _retrieve(
        self,
        sources: np.ndarray,
        times: np.ndarray,
        count: int,
        favourites: np.ndarray | None,
        repeats: bool,
        among: np.ndarray | None,
        described: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        allowed = self.history.nodes.are_targets() if among is None else among
        sources, times = _plain(sources, np.int32), _plain(times, np.int64)
        found, targets = (np.zeros((len(sources), count), kind) for kind in (np.int64, np.int32))
        evidence = np.empty((len(sources), described, len(Evidence._fields)), np.float32)
        positions = self.history.log.position(times)
        blocks = positions // POPULAR_REFRESH + last_fit(positions)
        for part, state, own in self._walk(sources, positions, blocks):
            position = min(positions[part.start], self.history.settled)
            nearest, popular = (np.zeros((len(own), 0), np.int32), np.zeros(0)), count
            if favourites is not None:
                popular = max(POPULAR, count)
                nearest = self._searched(sources[part], own, position, favourites[part])
            channels = self.popular(position, popular, among), *nearest, 1.0 if repeats else 1e-3
            queries = positions[part], sources[part], own, times[part]
            results = np.empty(MOST_FOUND, np.int64), found[part], targets[part], evidence[part]
            find_candidates(*state, allowed, *channels, *queries, *results)
        return found, targets, evidence

    def _searched(
        self, sources: np.ndarray, own_slots: np.ndarray, position: int, favourites: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[Q, any] targets from each search among vectors, and what each column adds to a priority."""
        factors = self.factors(position)
        profiles = fold_in(factors.vectors, self.history.log.slot_nodes, own_slots).sum(1)
        searches = [(BY_MODEL, favourites), (BY_FACTORS, factors.best_known.to(profiles, NEAREST))]
        if content := self.content():
            latest = np.column_stack([sources, self._picks(own_slots)[:, : len(FAST)]])
            profiles = content.profiles(latest, np.append(FAST[1], FAST))
            for search in content.searches(position // POPULAR_REFRESH * POPULAR_REFRESH):
                searches.append((BY_CONTENT, search.to(profiles, LOOKALIKES)))
        weights = np.concatenate([weight / (10.0 + np.arange(nodes.shape[1])) for weight, nodes in searches])
        return _plain(np.hstack([nodes for _, nodes in searches]), np.int32), weights

    def embed(self, nodes: np.ndarray, time: int) -> np.ndarray:
        """Unit vectors: a node's own factors, or else those of its partners, or else those of its lookalikes."""
        position = int(self.history.log.position(time))
        factors, slot_nodes = self.factors(position).vectors, self.history.log.slot_nodes
        own = unit_length(factors[np.where(nodes < len(factors), nodes, 0)])
        inferred = np.flatnonzero(~own.any(1))
        for rows in np.array_split(inferred, len(inferred) // QUERIES_AT_ONCE + 1):
            own_slots = self.history.latest(nodes[rows], position, OWN_EVENTS)
            own[rows] = fold_in(factors, slot_nodes, own_slots)[:, OVERALL]
        if content := self.content():
            inferred = np.flatnonzero(~own.any(1) & (nodes != UNKNOWN))
            for rows in (inferred[part] for part in slices(len(inferred), 8 * QUERIES_AT_ONCE)):
                lookalikes, cosines = content.lookalikes(nodes[rows], len(factors), LOOKALIKES)
                own[rows] = unit_length(
                    np.einsum("qn,qnd->qd", cosines.clip(min=0) ** 2, unit_length(factors[lookalikes]))
                )
        return own

    def content(self) -> Content | None:
        """None where the node table has nothing to compare."""
        if content_fields(self.schema) and not (
            self._content and self._content.catalogue is self.history.catalogue
        ):
            self._content = Content(self.history, self.schema)
        return self._content

    def drop_content(self) -> None:
        self._content = None

    def _picks(self, own_slots: np.ndarray) -> np.ndarray:
        """[Q, MOST_PICKS] latest partners, padded with UNKNOWN."""
        slots = own_slots[:, :MOST_PICKS]
        partners = self.history.log.slot_nodes[slots ^ 1] if len(self.history) else 0
        return np.where(slots >= 0, partners, 0).astype(np.int32)

    def _fill_likeness(
        self, content: Content, sources: np.ndarray, picks: np.ndarray, targets: np.ndarray, rows: np.ndarray
    ) -> None:
        lanes = np.zeros((min(content.terms, (MOST_PICKS + 1) * content.longest) + 2, LANES), np.float32)
        first = self.width - LIKENESS_COLUMNS * len(content_fields(self.schema))
        fill_likeness(
            content.vectors, sources, picks, targets, np.zeros(content.terms, np.int32), lanes, rows, first
        )

    def factors(self, position: int) -> Factors:
        """Training and evaluation go over the same events several times, so small fits and the last two are kept."""
        if (fitted := last_fit(min(position, self.history.settled))) not in self._factors:
            fits = list(self._factors.items())
            kept = [fit for fit in fits if fit[1].vectors.nbytes <= SMALL_FIT] + fits[-1:]
            new = Factors(fit_factors(self.history.log[:fitted], self.schema.bipartite))
            self._factors = dict(kept) | {fitted: new}
        return self._factors[fitted]

    def popular(self, position: int, count: int, among: np.ndarray | None) -> np.ndarray:
        """The most picked of late, best first. Where too few of those are `among` the allowed, the newest follow."""
        if (counted := position // POPULAR_REFRESH * POPULAR_REFRESH) != self._popular[0]:
            self._popular = counted, popular_targets(self.history.log[:counted], self.schema.undirected)
        popular = self._popular[1]
        if among is None:
            return popular[:count]
        for some in (popular[: 2 * count], popular):  # a short look mostly finds enough
            if len(allowed := some[among[some]]) >= count:
                return allowed[:count]
        popular = allowed
        newest = np.flatnonzero(among)[: -count - 1 : -1].astype(popular.dtype)
        return np.append(popular, newest[~np.isin(newest, popular)])[:count]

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

"""Which targets may be recommended to which source, in one history as it now stands."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import is_
from typing import TYPE_CHECKING

import numpy as np

from ..clock import Clock
from ..graph import UNKNOWN, History
from ..graph.arrays import distinct, places
from ..graph.vocabulary import SOURCE, TARGET
from ..training.settings import Filter
from .eligibility import Eligibility
from .filters import meeting, passing

if TYPE_CHECKING:
    from ..training.model import Model

HUB_EVENTS = 10_000
POLICIES_KEPT = 64


@dataclass(frozen=True)
class Policy:
    rules: Eligibility
    history: History
    undirected: bool
    catalogue: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # open without an event
    # What filters have made of the rules:
    seen_filter: str | None = None
    not_within: int = 0  # ticks
    narrowed_to: np.ndarray | None = None
    _hubs: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    _open: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, model: "Model", rules: Eligibility) -> "Policy":
        return cls(rules, model.history, model.schema.undirected, model.catalogue_targets())

    def narrowed(self, by: Filter, clock: Clock) -> "Policy":
        listed = self.listed
        if by.id_lists():
            listed = listed & passing(self.history.nodes, TARGET, by.among, by.exclude)
        if by.targets is not None:
            listed = listed & meeting(self.history, by.targets, clock)
        not_within = max(self.not_within, clock.duration(by.not_within or 0))
        return replace(
            self, seen_filter=by.seen or self.seen_filter, not_within=not_within, narrowed_to=listed
        )

    def excluding(self, targets: np.ndarray) -> "Policy":
        listed = self.listed.copy()
        listed[targets] = False
        return replace(self, narrowed_to=listed)

    @property
    def seen(self) -> str:
        """Whether a target may be one that the source has an event with: any, only or never."""
        return self.seen_filter or ("any" if self.rules.allow_seen else "never")

    @cached_property
    def listed(self) -> np.ndarray:
        """For each node, whether it is a target that the lists and filters let through."""
        if self.narrowed_to is not None:
            return self.narrowed_to
        nodes = self.history.nodes
        return nodes.are_targets() & passing(nodes, TARGET, self.rules.allow, self.rules.block)

    def open_at(self, position: int) -> np.ndarray:
        """For each node, whether it is open to sources in general."""
        position = min(position, self.history.settled)
        if position not in self._open:
            exists = self.history.is_known(slice(len(self.listed)), position)
            exists[self.catalogue] = True
            self._open.clear()
            self._open[position] = exists & self.listed
        return self._open[position]

    def openings(self) -> np.ndarray:
        """For each node, the first position at which it is open. That is past the log's end for one that never is."""
        positions = self.history.first_slots(np.arange(len(self.listed))) // 2 + 1
        positions[self.catalogue] = 0
        return np.where(self.listed, positions, len(self.history) + 1)

    def targets(self, position: int) -> np.ndarray:
        """The open ones, ascending."""
        return np.flatnonzero(self.open_at(position)).astype(np.int32)

    def closed(self, sources: np.ndarray, candidates: np.ndarray, time: int) -> np.ndarray:
        """Which of the `candidates` [sources, any], ascending in each row, may not be recommended."""
        position, seen = int(self.history.log.position(time)), np.zeros(candidates.shape, bool)
        for row, source in enumerate(() if self.seen == "any" else sources):
            seen[row, places(candidates[row], self.partners(source, position))] = True
        closed = ~self.permits(sources[:, None], candidates, seen)
        for row, source in enumerate(sources if self.not_within else ()):
            closed[row, places(candidates[row], self._met_lately(source, SOURCE, time))] = True
        return closed

    def open_sources(self, target: int, time: int) -> np.ndarray:
        """For each node, whether the target could be recommended to it."""
        sources, seen = np.arange(len(self.listed)), np.zeros(len(self.listed), bool)
        if self.seen != "any":
            seen[self._met(self.history.slots_of(target, self.history.log.position(time)), TARGET)] = True
        is_open = self._pair_permitted(sources, target, seen) & (self.listed[target] or target == UNKNOWN)
        if self.not_within:
            is_open[self._met_lately(target, TARGET, time)] = False
        return is_open

    def barred(self, source: int, position: int) -> np.ndarray:
        """The targets that `allow_self` and `allow_seen` close to this source in particular."""
        own = np.array([] if self.rules.allow_self else [source], np.int32)
        return np.concatenate([own, self.partners(source, position)]) if self.seen == "never" else own

    def permits(self, sources: np.ndarray, targets: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Whether each pair could be recommended, given which have been `seen`, were it not for `not_within`."""
        return self.listed[targets] & self._pair_permitted(sources, targets, seen)

    def too_soon(self, sources: np.ndarray, targets: np.ndarray, time: int) -> np.ndarray:
        """Whether `not_within` closes each pair."""
        log = self.history.log
        ends = log.ends[self._lately(time) : log.position(time)].astype(np.int64)
        ends = np.concatenate([ends, ends[:, ::-1]]) if self.undirected else ends
        return np.isin(sources.astype(np.int64) << 32 | targets, distinct(ends[:, 0] << 32 | ends[:, 1]))

    def partners(self, source: int, position: int) -> np.ndarray:
        """The targets that the source has an event with. A hub's events are read once, however often it asks."""
        history = self.history
        if source not in self._hubs:
            if history.degree(source, position) < HUB_EVENTS:
                return history.partners_of(source, position, self.undirected)
            slot_nodes = history.log.slot_nodes[: 2 * history.settled]
            slots = np.flatnonzero(slot_nodes == source)
            slots = slots if self.undirected else slots[slots % 2 == 0]
            partners, first = np.unique(slot_nodes[slots ^ 1], return_index=True)
            self._hubs[source] = partners, slots[first]
        partners, first_slots = self._hubs[source]
        return np.append(partners[first_slots < 2 * position], history.log.target[history.settled : position])

    def _pair_permitted(self, sources: np.ndarray, targets: np.ndarray | int, seen: np.ndarray) -> np.ndarray:
        permitted = (sources != targets) | self.rules.allow_self
        return permitted if self.seen == "any" else permitted & (seen == (self.seen == "only"))

    def _met_lately(self, node: int, role: int, time: int) -> np.ndarray:
        start, position = self._lately(time), int(self.history.log.position(time))
        slots = self.history.slots_of(node, position, 2 * (position - start))
        return self._met(slots[slots >= 2 * start], role)

    def _met(self, slots: np.ndarray, role: int) -> np.ndarray:
        """The other ends of those of a node's slots where it has that role."""
        return self.history.log.slot_nodes[(slots if self.undirected else slots[slots % 2 == role]) ^ 1]

    def _lately(self, time: int) -> int:
        """The position from which events are within `not_within` of the time."""
        return int(self.history.log.position(max(time - self.not_within, np.iinfo(np.int64).min)))


class Policies:
    """Kept while nothing changes, so that a request does not look up long lists or run a condition again."""

    def __init__(self) -> None:
        self._made_from: tuple[object, ...] = ()
        self._size = 0, 0
        self._kept: dict[tuple[Filter, ...], Policy] = {}

    def get(self, model: "Model", rules: Eligibility, *filters: Filter) -> Policy:
        history = model.history
        made_from, size = (
            (rules, history, history.catalogue, history.directory),
            (len(history), len(history.nodes)),
        )
        if size != self._size or not all(map(is_, made_from, self._made_from)):
            self._made_from, self._size, self._kept = made_from, size, {}
        filters = tuple(each for each in filters if each != Filter())
        if (policy := self._kept.pop(filters, None)) is None:
            if filters:
                policy = self.get(model, rules, *filters[:-1]).narrowed(filters[-1], model.schema.clock)
            else:
                policy = Policy.of(model, rules)
        self._kept[filters] = policy
        if len(self._kept) > POLICIES_KEPT:
            del self._kept[next(iter(self._kept))]
        return policy

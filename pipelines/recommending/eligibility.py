"""Which targets may be recommended to which source."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..graph import UNKNOWN, History, Vocabulary
from ..graph.arrays import places
from ..graph.vocabulary import TARGET
from .id_lists import read_ids

if TYPE_CHECKING:
    from ..training.model import Model
    from ..training.settings import ModelSettings

HUB_EVENTS = 10_000
FIRST_NODES = 65_536


class Eligibility(BaseModel):
    """The rules in the user's ids, as saved with a model."""

    model_config = ConfigDict(frozen=True)

    allow_self: bool = False
    allow_seen: bool = True
    allow: tuple[str, ...] | None = None
    block: tuple[str, ...] = ()

    @classmethod
    def read(cls, settings: "ModelSettings") -> "Eligibility":
        """Reads the allow and block files as they are now."""
        return cls(
            allow_self=settings.allow_self,
            allow_seen=settings.allow_seen,
            allow=None if settings.allow is None else read_ids(settings.allow),
            block=read_ids(settings.block or ()),
        )

    def without(self, name: str, nodes: Vocabulary) -> "Eligibility":
        """With no spelling of the id in either list."""
        [gone] = nodes.as_stored([name], TARGET)

        def others(ids: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(compress(ids, (stored != gone for stored in nodes.as_stored(list(ids), TARGET))))

        allow, block = (ids and others(ids) for ids in (self.allow, self.block))
        return self.model_copy(update={"allow": allow, "block": block})


@dataclass(frozen=True)
class Policy:
    """The rules applied to one history as it now stands."""

    rules: Eligibility
    history: History
    undirected: bool
    catalogue: np.ndarray = field(
        default_factory=lambda: np.empty(0, np.int32)
    )  # targets open without an event
    _hubs: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(cls, model: "Model", rules: Eligibility) -> "Policy":
        return cls(rules, model.history, model.schema.undirected, model.catalogue_targets())

    @cached_property
    def listed(self) -> np.ndarray:
        """For each node, whether the allow and block lists let it through."""
        nodes = self.history.nodes
        listed = np.full(len(nodes), self.rules.allow is None)
        listed[nodes.find(list(self.rules.allow or ()), TARGET)] = True
        listed[nodes.find(list(self.rules.block), TARGET)] = False
        listed[UNKNOWN] = False
        return listed

    def targets(self, position: int) -> np.ndarray:
        """The targets open to sources in general, in ascending order."""
        known = self.history.known_targets(position)
        if len(self.catalogue):
            unsold = self.catalogue[~self.history.is_known(self.catalogue, position)]
            known = np.sort(np.concatenate([known, unsold]))
        return known[self.listed[known]]

    def count_targets(self, position: int, most: int) -> int:
        """Up to `most`. The first nodes usually hold that many, which saves a pass over all."""
        if np.count_nonzero(self.listed[self.history.known_targets(position, FIRST_NODES)]) >= most:
            return most
        return min(len(self.targets(position)), most)

    def closed(self, sources: np.ndarray, candidates: np.ndarray, position: int) -> np.ndarray:
        """Which of the `candidates` [sources, any], ascending in each row, may not be recommended."""
        closed = ~self.permits(sources[:, None], candidates, np.False_)
        for row, source in enumerate(() if self.rules.allow_seen else sources):
            closed[row, places(candidates[row], self._seen(source, position))] = True
        return closed

    def barred(self, source: int, position: int) -> np.ndarray:
        """The targets closed to this source in particular."""
        own = np.array([] if self.rules.allow_self else [source], np.int32)
        if self.rules.allow_seen:
            return own
        return np.concatenate([own, self._seen(source, position)])

    def permits(self, sources: np.ndarray, targets: np.ndarray, seen: np.ndarray | np.bool_) -> np.ndarray:
        """Whether each pair could be recommended, given which have been `seen`."""
        return (
            self.listed[targets]
            & ((sources != targets) | self.rules.allow_self)
            & (~seen | self.rules.allow_seen)
        )

    def _seen(self, source: int, position: int) -> np.ndarray:
        """A hub's events are read once, however often it asks."""
        if source not in self._hubs:
            if self.history.degree(source, position) < HUB_EVENTS:
                return self.history.partners_of(source, position, self.undirected)
            slot_nodes = self.history.log.slot_nodes
            slots = np.flatnonzero(slot_nodes == source)
            slots = slots if self.undirected else slots[slots % 2 == 0]
            partners, first = np.unique(slot_nodes[slots ^ 1], return_index=True)
            self._hubs[source] = partners, slots[first]
        partners, first_slots = self._hubs[source]
        return partners[first_slots < 2 * position]

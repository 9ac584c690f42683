"""Which targets may be recommended to which source."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..graph import UNKNOWN, History
from ..graph.vocabulary import TARGET
from .id_lists import read_ids

if TYPE_CHECKING:
    from ..models.settings import ModelSettings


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

    def without(self, name: str) -> "Eligibility":
        allow, block = (
            ids and tuple(other for other in ids if other != name) for ids in (self.allow, self.block)
        )
        return self.model_copy(update={"allow": allow, "block": block})


@dataclass(frozen=True)
class Policy:
    """The rules applied to one history as it now stands."""

    rules: Eligibility
    history: History
    undirected: bool

    @cached_property
    def listed(self) -> np.ndarray:
        """For each node, whether the allow and block lists let it through."""
        nodes = self.history.nodes
        listed = np.full(len(nodes), self.rules.allow is None)
        listed[nodes.encode(self.rules.allow or (), TARGET)] = True
        listed[nodes.encode(self.rules.block, TARGET)] = False
        listed[UNKNOWN] = False
        return listed

    def targets(self, position: int) -> np.ndarray:
        """The targets open to sources in general, in ascending order."""
        known = self.history.known_targets(position)
        return known[self.listed[known]]

    def barred(self, source: int, position: int) -> np.ndarray:
        """The targets closed to this source in particular."""
        own = np.array([] if self.rules.allow_self else [source], np.int32)
        if self.rules.allow_seen:
            return own
        return np.concatenate([own, self.history.partners_of(source, position, self.undirected)])

    def permits(self, sources: np.ndarray, targets: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Whether each pair could be recommended, given which have been `seen`."""
        return (
            self.listed[targets]
            & ((sources != targets) | self.rules.allow_self)
            & (~seen | self.rules.allow_seen)
        )

"""The rules on what may be recommended, in the user's ids, as they are saved with a model."""

from collections.abc import Callable
from itertools import compress
from typing import Any

from pydantic import BaseModel, ConfigDict

from ..graph import Vocabulary
from ..graph.vocabulary import TARGET
from ..settings import refuse_unknown
from ..training.settings import ModelSettings, NamedList
from .id_lists import read_ids


class Eligibility(BaseModel):
    model_config = ConfigDict(frozen=True)

    allow_self: bool = False
    allow_seen: bool = True
    allow: tuple[str, ...] | None = None
    block: tuple[str, ...] = ()
    lists: dict[str, NamedList] = {}

    @classmethod
    def read(cls, settings: ModelSettings) -> "Eligibility":
        """Reads the files of ids as they are now."""
        return cls(
            allow_self=settings.allow_self,
            allow_seen=settings.allow_seen,
            allow=None if settings.allow is None else read_ids(settings.allow),
            block=read_ids(settings.block or ()),
            lists=_changed(settings.lists, read_ids),
        )

    def named(self, name: str) -> NamedList:
        refuse_unknown("list", [name], self.lists)
        return self.lists[name]

    def without(self, name: str, nodes: Vocabulary) -> "Eligibility":
        """With no spelling of the id anywhere."""
        [gone] = nodes.as_stored([name], TARGET)

        def others(ids: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(compress(ids, (stored != gone for stored in nodes.as_stored(list(ids), TARGET))))

        allow, block = (ids and others(ids) for ids in (self.allow, self.block))
        return self.model_copy(update={"allow": allow, "block": block, "lists": _changed(self.lists, others)})


def _changed(lists: dict[str, NamedList], change: Callable[[Any], tuple[str, ...]]) -> dict[str, NamedList]:
    return {
        name: own.model_copy(update={key: change(ids) for key, ids in own.id_lists().items()})
        for name, own in lists.items()
    }

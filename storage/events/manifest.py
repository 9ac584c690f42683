"""What the store holds, and which earlier states it can return to."""

import hashlib
from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel, field_validator

from ...pipelines.ingest.feeds.feed import Cursor
from ...pipelines.ingest.mapping import Mapping
from ...pipelines.ingest.parts import Part

FORMAT = 3
SPELLING = 1  # of ids; see respelling.py


class FileRecord(BaseModel):
    """What reading a file gave, so that it can be accounted for unread while it stays the same."""

    stamp: str
    usable: int
    rejected: int
    anonymous: int


class IngestRecord(BaseModel):
    number: int
    at: str
    files: int
    read: int
    added: int
    duplicates: int
    rejected: int
    anonymous: int
    replaced: int
    events: int
    nodes: int
    rejects: dict[str, int]
    new_node_share: float | None
    notes: list[str]


class State(BaseModel):
    mapping: Mapping | None = None
    parts: list[Part] = []
    rejects: list[Part] = []
    node_table: Part | None = None
    node_lists: list[
        Part
    ] = []  # together they list each node once; an ingest rebuilds them if there are none
    nodes: int = 0
    files: dict[str, FileRecord] = {}
    cursors: dict[str, Cursor] = {}  # of databases and lake tables
    ingests: list[IngestRecord] = []
    spelling: int = 0
    lost: list[Part] = []  # events that a repair gave up, and no ingest has brought back yet

    @field_validator("node_lists", mode="before")
    @classmethod
    def _described(cls, lists: list[Any]) -> list[Any]:
        """Format 1 has only their names."""
        return [{"name": each} if isinstance(each, str) else each for each in lists]

    def by_kind(self) -> tuple[list[Part], ...]:
        return self.parts, self.rejects, [*filter(None, [self.node_table])], self.node_lists

    def names(self) -> set[str]:
        return {part.name for parts in self.by_kind() for part in parts}

    def stamps(self) -> set[str]:
        return {record.stamp for record in self.files.values()}

    def replacing(self, others: dict[str, Part | None]) -> Self:
        """With another part, or none, in place of each that is named. Node lists only count all together."""
        parts, rejects, tables, lists = (
            [other for part in parts if (other := others.get(part.name, part))] for parts in self.by_kind()
        )
        return self.model_copy(
            update={
                "parts": parts,
                "rejects": rejects,
                "node_table": next(iter(tables), None),
                "node_lists": lists if lists == self.node_lists else [],
            }
        )

    def newest(self) -> int | None:
        return max((part.last for part in self.parts), default=None)

    def content(self) -> list[object]:
        """Everything that `read` depends on."""
        if self.mapping is None:
            return []
        settings = self.mapping.settings
        parts = [(part.digest, part.mark) for part in self.parts]
        meaning = [settings.graph, settings.kind or None, self.mapping.feature_names, self.mapping.clock]
        return [parts, meaning, self.node_table and self.node_table.digest]

    def differs_from(self, other: Self) -> bool:
        """In more than which files have been seen."""
        return self.ingests != other.ingests or self.content() != other.content()


class Tombstone(BaseModel):
    """Recognises a forgotten id without holding it."""

    side: str
    length: int
    salt: str
    digest: str
    spelling: int = 0


class Manifest(BaseModel):
    format: int = FORMAT
    current: State = State()
    previous: State | None = None  # what undo returns to
    accepted: State | None = None  # the last state to pass the feed check, while that is not the current one
    hold: list[str] = []  # why the feed check refused what came since
    forgotten: list[Tombstone] = []

    def states(self) -> dict[str, State]:
        return {name: state for name, state in self if isinstance(state, State)}

    def live_states(self) -> list[State]:
        """Those that can be read without an undo."""
        return [self.current, *filter(None, [self.accepted])]

    def with_states(self, change: Callable[[State], State]) -> Self:
        return self.model_copy(update={name: change(state) for name, state in self.states().items()})

    def names(self) -> set[str]:
        return {name for state in self.states().values() for name in state.names()}

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def undone(self) -> Self | None:
        """Without the last ingest, or without every held one. None if there is nothing to take back."""
        state = (self.accepted or self.current) if self.hold else self.previous
        if state is None:
            return None
        accepted = self.accepted if self.accepted and self.accepted.differs_from(state) else None
        return self.model_copy(update={"current": state, "previous": None, "accepted": accepted, "hold": []})

"""What the store holds. Replacing the manifest is the only step that changes it."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ...pipelines.errors import InputError
from ...pipelines.ingest.mapping import Mapping
from ...pipelines.ingest.parts import Part
from ..files import flush

FORMAT = 2
MANIFEST = "manifest.json"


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
    node_lists: list[str] = []  # files that together list each node once
    nodes: int = 0
    files: dict[str, FileRecord] = {}
    ingests: list[IngestRecord] = []

    def names(self) -> set[str]:
        parts = [*self.parts, *self.rejects, *filter(None, [self.node_table])]
        return {*self.node_lists, *(part.name for part in parts)}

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


class Manifest(BaseModel):
    format: int = FORMAT
    current: State = State()
    previous: State | None = None  # what undo returns to
    accepted: State | None = None  # the last state to pass the feed check, while that is not the current one
    hold: list[str] = []  # why the feed check refused what came since
    forgotten: list[Tombstone] = []

    def states(self) -> dict[str, State]:
        return {name: state for name, state in self if isinstance(state, State)}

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


def load(folder: Path) -> Manifest:
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"A later release wrote the events in {folder}. Upgrade tidegraph.")
        return Manifest.model_validate(content | {"format": FORMAT})
    except FileNotFoundError:
        return Manifest()
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder / MANIFEST} is damaged. Restore it from a backup, or ingest the logs into a new workspace."
        ) from None


def save(manifest: Manifest, folder: Path, scratch: Path | None = None) -> None:
    """Bring in the new files from `scratch`, switch to them at once, and remove what no longer counts."""
    draft = folder / f"{MANIFEST}.draft"
    try:
        for name in manifest.names() & {path.name for path in scratch.iterdir()} if scratch else ():
            _adopt(Path(str(scratch)) / name, folder / name)
        draft.write_text(manifest.model_dump_json(), encoding="utf-8")
        flush(draft, folder)
        draft.replace(folder / MANIFEST)
        flush(folder)
    except BaseException:
        draft.unlink(missing_ok=True)
        _sweep(load(folder), folder)
        raise
    _sweep(manifest, folder)


def _adopt(source: Path, target: Path) -> None:
    if target.exists():  # whole only if a manifest names it, and then this is a repeated commit
        if target.stat().st_size == source.stat().st_size:
            return flush(target)
        target.unlink()
    try:
        os.link(source, target)
    except OSError:  # another file system
        shutil.copyfile(source, target)
    return flush(target)


def _sweep(manifest: Manifest, folder: Path) -> None:
    """Also takes away what a killed ingest left."""
    wanted = manifest.names()
    for path in folder.glob("[0-9a-f]" * 32 + ".parquet"):
        if path.name not in wanted:
            path.unlink()

"""What the store holds. Replacing the manifest is the only step that changes it."""

import json
import os
import shutil
from pathlib import Path

from pydantic import BaseModel

from ...pipelines.errors import InputError
from ...pipelines.ingest.mapping import Mapping
from ...pipelines.ingest.parts import Part
from ..files import flush

FORMAT = 1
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
    forgotten: list[Tombstone] = []

    def names(self) -> set[str]:
        return self.current.names() | (self.previous.names() if self.previous else set())


def load(folder: Path) -> Manifest:
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"A later release wrote the events in {folder}. Upgrade tidegraph.")
        return Manifest.model_validate(content)
    except FileNotFoundError:
        return Manifest()
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder / MANIFEST} is damaged. Restore it from a backup, or ingest the logs into a new workspace."
        ) from None


def save(manifest: Manifest, folder: Path, scratch: Path) -> None:
    """Bring in the new files from `scratch`, switch to them at once, and remove what no longer counts."""
    draft = folder / f"{MANIFEST}.draft"
    try:
        for name in manifest.names() & {path.name for path in scratch.iterdir()}:
            _adopt(scratch / name, folder / name)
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

"""Find the files that are not as they were written, and say what they held."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...pipelines.ingest.parts import Part, PartStore, count_rows, file_digest
from ...pipelines.ingest.threads import in_threads
from ..errors import DamageError
from .manifest import Manifest, State

EVENTS, REJECTS, NODE_TABLE, NODE_LIST = "events", "rejected rows", "rows of the node table", "node list"
READ = (EVENTS, NODE_TABLE)  # what `read` opens
ORIGINAL = (EVENTS, REJECTS, NODE_TABLE)  # what cannot be derived from other files
EVERY = (*ORIGINAL, NODE_LIST)
_SHOWN = 3


@dataclass(frozen=True)
class StoredFile:
    path: Path
    part: Part
    holds: str
    fault: str = ""

    def checked(self, thorough: bool) -> "StoredFile":
        return replace(self, fault=_fault(self.path, self.part, thorough))

    def contents(self) -> str:
        if self.holds == NODE_LIST:
            return "a list of nodes, which can be rebuilt from the events"
        return f"{self.part.rows:,} {self.holds}" + (f" from {self.part.file}" if self.part.file else "")

    def __str__(self) -> str:
        return f"{self.path} is {self.fault}. It held {self.contents()}."


class CheckedPartStore(PartStore):
    """Checks each stored file when it is first asked for, for work that opens only a few."""

    def __init__(self, manifest: Manifest, *folders: Path) -> None:
        super().__init__(*folders)
        self._unread = _files(manifest.live_states(), PartStore(*folders), EVERY)

    def path(self, name: str) -> Path:
        if file := self._unread.get(name):
            if (file := file.checked(thorough=True)).fault:
                raise damage_error([file])
            self._unread.pop(name, None)
        return super().path(name)


def damaged(
    states: Iterable[State], part_store: PartStore, thorough: bool, holding: Sequence[str] = EVERY
) -> list[StoredFile]:
    files = _files(states, part_store, holding).values()
    if thorough:
        checked = in_threads(StoredFile.checked, ((file, thorough) for file in files))
    else:
        checked = (file.checked(thorough) for file in files)
    return [file for file in checked if file.fault]


def require_whole(
    states: Iterable[State], part_store: PartStore, holding: Sequence[str] = ORIGINAL, thorough: bool = True
) -> None:
    if files := damaged(states, part_store, thorough, holding):
        raise damage_error(files)


def without_broken_undo(manifest: Manifest, part_store: PartStore) -> Manifest:
    """Damage in a file that only undo needs must not stand in the way of anything else."""
    if manifest.previous:
        live = {name for state in manifest.live_states() for name in state.names()}
        files = _files([manifest.previous], part_store, ORIGINAL)
        if any(files[name].checked(thorough=True).fault for name in files.keys() - live):
            return manifest.model_copy(update={"previous": None})
    return manifest


def damage_error(files: Sequence[StoredFile]) -> DamageError:
    sentences = [str(file) for file in files[:_SHOWN]]
    if len(files) > _SHOWN:
        sentences.append(f"More files are damaged: {len(files):,} in all.")
    logs = [
        *dict.fromkeys(
            "the node table (--set nodes=FILE)" if file.holds == NODE_TABLE else file.part.file
            for file in files
            if file.holds != NODE_LIST
        )
    ]
    events = count_rows([file.part for file in files if file.holds == EVENTS])
    return DamageError(
        f"{' '.join(sentences)} Ingest {', '.join(logs[:_SHOWN]) or 'any log'}"
        f"{' and the other logs' * (len(logs) > _SHOWN)} again, or run `tidegraph repair` to go on without "
        + (f"those {events:,} events." if events else "what is lost.")
    )


def _files(states: Iterable[State], part_store: PartStore, holding: Sequence[str]) -> dict[str, StoredFile]:
    parts = {
        part.name: (part, holds)
        for state in states
        for holds, parts in zip(EVERY, state.by_kind(), strict=True)
        if holds in holding
        for part in parts
    }
    return {name: StoredFile(part_store.path(name), *described) for name, described in parts.items()}


def _fault(path: Path, part: Part, thorough: bool) -> str:
    """Empty for a whole file. Format 1 recorded no sizes, and no digests of node lists."""
    try:
        size = path.stat().st_size
        if part.size and size != part.size:
            return f"{size:,} bytes long instead of {part.size:,}"
        if thorough and part.digest:
            return "" if file_digest(path) == part.digest else "not as it was written"
        if not part.size:
            with path.open("rb") as stream, pq.ParquetFile(stream) as file:
                if thorough:
                    file.read(use_threads=False).validate(full=True)
    except FileNotFoundError:
        return "missing"
    except PermissionError:  # the file may well be whole, and must not be set aside
        raise
    except OSError, ValueError, pa.ArrowException:
        return "unreadable"
    return ""

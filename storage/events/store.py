"""The store's front: the steps of an ingest, reading, holds, undo, erasure and repair."""

import errno
import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn

import duckdb
import pyarrow as pa
from filelock import FileLock

from ...pipelines.clock import Clock
from ...pipelines.errors import InputError, SettingsError
from ...pipelines.events import Events
from ...pipelines.ingest.assembly import assemble, assemble_in_pieces
from ...pipelines.ingest.conditions import select
from ...pipelines.ingest.event_file import EventFile
from ...pipelines.ingest.mapping import Mapping
from ...pipelines.ingest.parts import Part, PartStore, count_rows
from ...pipelines.ingest.settings import LogSettings
from ...pipelines.ingest.staging import Stored, stage
from ..errors import DamageError
from ..files import flush
from . import erasure, views
from .aside import erase_from_unlisted
from .damage import (
    EVENTS,
    NODE_TABLE,
    ORIGINAL,
    READ,
    REJECTS,
    CheckedPartStore,
    damaged,
    require_whole,
    without_broken_undo,
)
from .disk import check_copy, has_store, load, save
from .manifest import Manifest, State
from .mending import mend_and_merge
from .merging import Merged, PendingIngest
from .repair import repair
from .result import IngestResult
from .rewrite import Rewrite, checked_until, compare

_PLAN = "plan.json"


class EventStore:
    """Changes to the folder take turns, and each happens whole or not at all."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        self._part_store = PartStore(self.folder)

    def ingest(self, logs: Any, settings: LogSettings, replace: bool = False) -> IngestResult:
        with _scratch() as scratch:
            return self.commit(self.stage(logs, settings, scratch, replace))

    def stage(self, logs: Any, settings: LogSettings, scratch: Path, replace: bool = False) -> Path:
        """Read the logs into Parquet files in `scratch`, and return the path that the next steps take."""
        if not isinstance(settings.checks, str | None):
            raise SettingsError(
                "A workspace's steps pass files to each other, so name the checks as FILE.py:NAME."
            )
        manifest = load(self.folder)
        state = manifest.current
        stored = Stored(
            state.mapping,
            state.parts,
            () if replace else state.stamps(),
            lambda: not damaged(manifest.live_states(), self._part_store, True, ORIGINAL),
            {} if replace else state.cursors,
        )
        with disk_errors(scratch):
            scratch.mkdir(parents=True, exist_ok=True)
            staged = stage(logs, settings, PartStore(scratch), stored)
            plan = PendingIngest(
                staged=staged, replace=replace, staged_against=state.mapping, cursors=state.cursors
            )
            _write(plan, scratch)
        return scratch

    def validate(self, staged: Path) -> Path:
        """Check the rows, and work out in `staged` the state that they lead to."""
        self._after(staged)
        return staged

    def commit(self, staged: Path) -> IngestResult:
        """Safe to retry: another call gives the same result and changes nothing."""
        plan = _read(staged)
        if not plan.merged:
            plan = _read(self.validate(staged))  # a refusal creates no folder
        if plan.merged and plan.committed:
            return plan.merged.result
        with self._turn() as manifest:
            merged = self._merged(manifest, plan, staged)
            if merged.manifest != manifest:
                save(merged.manifest, self.folder, staged)
        with suppress(OSError):  # the events are stored, and a retry finds that out from the manifest
            _write(plan.model_copy(update={"merged": merged, "committed": True}), staged)
        return merged.result

    def has_unchecked(self) -> bool:
        """Whether an ingest has changed the store since it was last accepted."""
        return load(self.folder).accepted is not None

    def accepted(self) -> "EventStore":
        """The store without its unchecked ingests, for reading."""
        return _AcceptedStore(self.folder)

    def accept(self) -> None:
        """Count everything stored as checked, and end a hold."""
        if self.has_unchecked() or self.held():
            with self._turn() as manifest:
                save(manifest.model_copy(update={"accepted": None, "hold": []}), self.folder)

    def hold(self, causes: list[str]) -> None:
        """Record why the unchecked ingests are refused. Only `accept` and `undo` end a hold."""
        with self._turn() as manifest:
            if causes and causes != manifest.hold:
                save(manifest.model_copy(update={"hold": list(causes)}), self.folder)

    def held(self) -> list[str]:
        return load(self.folder).hold

    def rewrite(self) -> Rewrite:
        manifest = load(self.folder)
        part_store = CheckedPartStore(manifest, self.folder)
        return compare(manifest.accepted or manifest.current, manifest.current, part_store)

    def checked_until(self) -> int | None:
        manifest = load(self.folder)
        part_store = CheckedPartStore(manifest, self.folder)
        return checked_until(manifest.accepted or manifest.current, manifest.current, part_store)

    def ingest_ids(self) -> list[str]:
        """Oldest first. An ingest that follows an undone one has its number, but not its id."""
        return [f"{record.number} {record.at} {record.added}" for record in self._state().ingests]

    def without_forgotten(self, texts: Iterable[str]) -> dict[str, str]:
        """Each log's name or message, with … for the forgotten ids."""
        eraser = erasure.Eraser(load(self.folder).forgotten, self._part_store)
        return {text: eraser.name(text) for text in texts}

    def undo(self) -> IngestResult:
        """Take back the last ingest that changed anything, or during a hold every unchecked one."""
        if load(self.folder).undone():
            with self._turn() as manifest:
                if undone := manifest.undone():
                    require_whole([undone.current], self._part_store)
                    save(undone, self.folder)
                    return self.totals()
        raise InputError("There is no ingest to undo. Only the last one can be taken back, and only once.")

    def find(self, node: object, side: str | None = None) -> erasure.Found:
        """The node that `forget` would take this id to mean."""
        return erasure.find(self._searchable(), str(node), side, self._part_store)

    def forget(self, node: object, side: str | None = None) -> erasure.Erasure:
        if not self.has_manifest():
            raise self._empty()
        with self._turn(), _scratch() as scratch:
            part_store = PartStore(scratch, self.folder)
            erased, account = erasure.forget(self._searchable(), str(node), side, part_store)
            save(erased, self.folder, scratch)
            erase_from_unlisted(account.node, erased, self.folder)
        return account

    def damage(self, thorough: bool = False) -> list[str]:
        """A sentence for each damaged file. `thorough` reads every byte, and not only the sizes."""
        found = []
        try:
            states = load(self.folder).live_states()
            found += [str(file) for file in damaged(states, self._part_store, thorough)]
            check_copy(self.folder)
        except (DamageError, InputError, OSError) as error:
            found.append(str(error))
        return found

    def repair(self) -> list[str]:
        """Go on with what is whole, and say what that took."""
        if not self.has_manifest():
            return []
        with self._lock(), _scratch() as scratch:
            return repair(self.folder, scratch)

    def start_empty(self) -> None:
        with self._turn() as manifest:
            save(manifest, self.folder)

    def has_manifest(self) -> bool:
        """False only where the folder has no trace of a store: a lost manifest is damage."""
        return has_store(self.folder)

    def exists(self) -> bool:
        return self._state().mapping is not None

    def read(self) -> Events:
        return assemble(*self._to_assemble())

    def write_event_file(
        self,
        path: Path,
        where: str | None = None,
        goal: str | None = None,
        value: str | None = None,
        staged: Path | None = None,
    ) -> EventFile:
        """What `read` gives, or would give once `staged` is committed, selected and streamed into one file."""
        pieces = assemble_in_pieces(*self._to_assemble(staged))
        with disk_errors(path.parent):
            return EventFile.write((select(piece, where, goal, value) for piece in pieces), path)

    def node_table(self) -> pa.Table | None:
        """`read().nodes`, without reading the events."""
        part = self._whole(NODE_TABLE).node_table
        return self._part_store.read(part) if part else None

    def totals(self, staged: Path | None = None) -> IngestResult:
        state = self._after(staged)
        return IngestResult(count_rows(state.parts), state.nodes)

    def fingerprint(self, staged: Path | None = None) -> str:
        """Changes whenever `read` would give something else. With `staged`, as it will be after that commit."""
        return hashlib.sha256(repr(self._after(staged).content()).encode()).hexdigest()[:16]

    def newest(self) -> int | None:
        return self._state().newest()

    def clock(self) -> Clock:
        return (self._state().mapping or Mapping()).clock

    def mapping(self) -> LogSettings | None:
        mapping = self._state().mapping
        return mapping.settings if mapping else None

    def attach(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Create the views `events`, `rejected` and `nodes`."""
        state = self._state()
        require_whole([state], self._part_store, (EVENTS, REJECTS), thorough=False)
        try:
            views.attach(state, self._part_store, connection)
        except duckdb.Error:
            self._whole(EVENTS, REJECTS)
            raise
        try:
            require_whole([state], self._part_store, (NODE_TABLE,), thorough=False)
            views.attach_nodes(state, self._part_store, connection)
        except (DamageError, duckdb.Error) as error:
            views.attach_failing_nodes(str(error), connection)

    def history(self) -> list[dict[str, Any]]:
        """Figures about each ingest, oldest first, as plain JSON values."""
        return views.history(self._whole(EVENTS), self._part_store)

    def _state(self) -> State:
        return load(self.folder).current

    def _whole(self, *holding: str) -> State:
        state = self._state()
        require_whole([state], self._part_store, holding)
        return state

    def _searchable(self) -> Manifest:
        if not self.has_manifest():
            raise self._empty()
        manifest = load(self.folder)
        require_whole(manifest.live_states(), self._part_store)
        return without_broken_undo(manifest, self._part_store)

    def _after(self, staged: Path | None) -> State:
        if staged is None or (plan := _read(staged)).committed:
            return self._state()
        with self._turn() if self.folder.exists() else nullcontext(Manifest()) as manifest:
            return self._merged(manifest, plan, staged).manifest.current

    def _merged(self, manifest: Manifest, plan: PendingIngest, staged: Path) -> Merged:
        """Merges again only if the manifest has changed, or a file has gone."""
        base = manifest.digest()
        if (
            plan.merged
            and base in (plan.merged.base, plan.merged.manifest.digest())
            and not damaged([plan.merged.manifest.current], PartStore(staged, self.folder), thorough=False)
        ):
            return plan.merged
        with disk_errors(staged), ThreadPoolExecutor(1) as disk:
            if plan.staged.logs and not plan.merged:
                from ...pipelines.ingest.validation import validate  # pandera is slow to import

                plan.staged = validate(plan.staged, PartStore(staged), manifest.current.parts)
            written = disk.submit(flush, *(staged / part.name for part in plan.staged.parts))  # meanwhile
            after, result = mend_and_merge(manifest, plan, staged, self.folder)
            written.result()
            plan.merged = Merged(base=base, manifest=after, result=result)
            _write(plan, staged)
        return plan.merged

    def _to_assemble(self, staged: Path | None = None) -> tuple[list[Part], Part | None, Mapping, PartStore]:
        state = self._after(staged)
        if state.mapping is None or not state.parts:
            raise self._empty()
        part_store = PartStore(staged, self.folder) if staged else self._part_store
        require_whole([state], part_store, READ)
        return state.parts, state.node_table, state.mapping, part_store

    def _empty(self) -> InputError:
        return InputError(f"There are no events in {self.folder} yet. Name a log to ingest.")

    @contextmanager
    def _turn(self) -> Iterator[Manifest]:
        with self._lock():
            yield load(self.folder)

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with disk_errors(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                yield


class _AcceptedStore(EventStore):
    def _state(self) -> State:
        manifest = load(self.folder)
        return manifest.accepted or manifest.current

    def _lock(self) -> NoReturn:
        raise TypeError("The accepted state is only for reading. Change the store itself.")


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tidegraph-") as folder:
        yield Path(folder)


def _read(scratch: Path) -> PendingIngest:
    return PendingIngest.model_validate_json((scratch / _PLAN).read_bytes())


def _write(plan: PendingIngest, scratch: Path) -> None:
    draft = scratch / f"{_PLAN}.draft"
    draft.write_text(plan.model_dump_json(), encoding="utf-8")
    draft.replace(scratch / _PLAN)


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.IOException) as error:
        full = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)
        if isinstance(error, OSError) and error.errno not in full:
            raise
        raise InputError(
            f"Cannot write to {folder}: {error}. The stored events are as they were. Make room, and run it again."
        ) from None

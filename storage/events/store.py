"""The store's front: the steps of an ingest, reading, undo and erasure."""

import errno
import hashlib
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from filelock import FileLock

from ...pipelines.clock import Clock
from ...pipelines.errors import InputError
from ...pipelines.events import Events
from ...pipelines.ingest.assembly import assemble, assemble_in_pieces
from ...pipelines.ingest.conditions import select
from ...pipelines.ingest.event_file import EventFile
from ...pipelines.ingest.mapping import Mapping
from ...pipelines.ingest.parts import PartStore, count_rows
from ...pipelines.ingest.settings import LogSettings
from ...pipelines.ingest.staging import Stored, stage
from ..files import flush
from . import erasure, views
from .manifest import MANIFEST, Manifest, State, load, save
from .merging import PendingIngest, content, merge
from .result import IngestResult

_PLAN = "plan.json"


class EventStore:
    """Only `commit`, `undo` and `forget` change the folder. They take turns, and each happens whole or not at all."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()

    def ingest(self, logs: Any, settings: LogSettings, replace: bool = False) -> IngestResult:
        with tempfile.TemporaryDirectory(prefix="tidegraph-") as scratch:
            return self.commit(self.validate(self.stage(logs, settings, Path(scratch), replace)))

    def stage(self, logs: Any, settings: LogSettings, scratch: Path, replace: bool = False) -> Path:
        """Read the logs into Parquet files in `scratch`, and return the path that the next steps take."""
        state = self._state()
        known = () if replace else {record.stamp for record in state.files.values()}
        with disk_errors(scratch):
            scratch.mkdir(parents=True, exist_ok=True)
            staged = stage(logs, settings, PartStore(scratch), Stored(state.mapping, state.parts, known))
            _write(PendingIngest(staged=staged, replace=replace, staged_against=state.mapping), scratch)
        return scratch

    def validate(self, staged: Path) -> Path:
        plan = _read(staged)
        with disk_errors(staged):
            if plan.staged.logs and not plan.validated:
                from ...pipelines.ingest.validation import validate  # pandera is slow to import

                plan.staged = validate(plan.staged, PartStore(staged), self._state().parts)
            _write(plan.model_copy(update={"validated": True}), staged)
        return staged

    def write_event_file(
        self, path: Path, where: str | None = None, goal: str | None = None, staged: Path | None = None
    ) -> EventFile:
        """What `read` gives, or would give once `staged` is committed, selected and streamed into one file."""
        state = self._after(staged) if staged else self._state()
        if state.mapping is None or not state.parts:
            raise self._empty()
        part_store = PartStore(staged, self.folder) if staged else PartStore(self.folder)
        pieces = assemble_in_pieces(state.parts, state.node_table, state.mapping, part_store)
        with disk_errors(path.parent):
            return EventFile.write((select(piece, where, goal) for piece in pieces), path)

    def changes(self, staged: Path) -> bool:
        """Whether `commit` would change what `read` gives."""
        return content(self._after(staged)) != content(self._state())

    def commit(self, staged: Path) -> IngestResult:
        plan = _read(self.validate(staged))
        with self._turn() as manifest, ThreadPoolExecutor(1) as disk:
            written = disk.submit(
                flush, *(staged / part.name for part in plan.staged.parts)
            )  # while we count
            merged, result = merge(manifest, plan, PartStore(staged, self.folder))
            written.result()
            if merged != manifest:
                save(merged, self.folder, staged)
        return result

    def undo(self) -> IngestResult:
        """Take back the last ingest that changed anything."""
        if self.exists():
            with self._turn() as manifest, tempfile.TemporaryDirectory() as nothing_new:
                if manifest.previous is not None:
                    undone = manifest.model_copy(update={"current": manifest.previous, "previous": None})
                    save(undone, self.folder, Path(nothing_new))
                    return self.totals()
        raise InputError("There is no ingest to undo. Only the last one can be taken back, and only once.")

    def forget(self, node: object, side: str | None = None) -> erasure.Erasure:
        if not (self.folder / MANIFEST).exists():
            raise self._empty()
        with self._turn() as manifest, tempfile.TemporaryDirectory(prefix="tidegraph-") as scratch:
            erased, account = erasure.forget(manifest, str(node), side, PartStore(Path(scratch), self.folder))
            save(erased, self.folder, Path(scratch))
        return account

    def exists(self) -> bool:
        return self._state().mapping is not None

    def read(self) -> Events:
        state = self._state()
        if state.mapping is None or not state.parts:
            raise self._empty()
        return assemble(state.parts, state.node_table, state.mapping, PartStore(self.folder))

    def node_table(self) -> pa.Table | None:
        """`read().nodes`, without reading the events."""
        part = self._state().node_table
        return PartStore(self.folder).read(part) if part else None

    def totals(self) -> IngestResult:
        state = self._state()
        return IngestResult(count_rows(state.parts), state.nodes)

    def fingerprint(self) -> str:
        """Changes whenever `read` would give something else."""
        return hashlib.sha256(repr(content(self._state())).encode()).hexdigest()[:16]

    def newest(self) -> int | None:
        return max((part.last for part in self._state().parts), default=None)

    def clock(self) -> Clock:
        return (self._state().mapping or Mapping()).clock

    def mapping(self) -> LogSettings | None:
        mapping = self._state().mapping
        return mapping.settings if mapping else None

    def attach(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Create the views `events` and `rejected`."""
        views.attach(self._state(), PartStore(self.folder), connection)

    def history(self) -> list[dict[str, Any]]:
        """Figures about each ingest, oldest first, as plain JSON values."""
        return views.history(self._state(), PartStore(self.folder))

    def _state(self) -> State:
        return load(self.folder).current

    def _after(self, staged: Path) -> State:
        plan = _read(self.validate(staged))
        with disk_errors(staged):
            return merge(load(self.folder), plan, PartStore(staged, self.folder))[0].current

    def _empty(self) -> InputError:
        return InputError(f"There are no events in {self.folder} yet. Name a log to ingest.")

    @contextmanager
    def _turn(self) -> Iterator[Manifest]:
        with disk_errors(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                yield load(self.folder)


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

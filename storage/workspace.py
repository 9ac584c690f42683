"""The folder that holds everything, and the lock that lets one writer in at a time."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from filelock import FileLock, Timeout

from ..pipelines.clock import Clock
from ..pipelines.errors import InputError
from .files import flush

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from .events import EventStore

FORMAT = 1
DEFAULT_WORKSPACE = "tidegraph-workspace"
PARTS = ("events", "published", "releases", "reports", "checkpoints", "mlflow", "prefect")


class Workspace:
    """The constructor writes no files."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.published = self.path / "published"
        self.releases = self.path / "releases"
        self.reports = self.path / "reports"
        self.checkpoints = self.path / "checkpoints"
        self.mlflow = self.path / "mlflow"
        self.prefect = self.path / "prefect"
        self.scratch = self.path / ".scratch"
        self._manifest = self.path / "workspace.json"
        self._check()

    @property
    def store(self) -> "EventStore":
        from .events import EventStore

        return EventStore(self.path / "events")

    def exists(self) -> bool:
        return self._manifest.exists()

    def require(self) -> "Workspace":
        if not self.exists():
            raise InputError(
                f"There is no workspace at {self.path}. Make one with `tidegraph run LOG`, "
                "or name another with --workspace."
            )
        return self

    def manifest(self) -> dict[str, Any]:
        return json.loads(self._manifest.read_text("utf-8"))

    def establish(self, **facts: str) -> None:
        """Mark the folder as a workspace, and remember `facts`. Call it inside `writing`."""
        known = self.manifest() if self.exists() else {"format": FORMAT, "id": uuid4().hex}
        if not self.exists() or known | facts != known:
            unfinished = self.scratch / self._manifest.name
            unfinished.write_text(json.dumps(known | facts, indent=1), "utf-8")
            flush(unfinished)
            unfinished.replace(self._manifest)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Wait for the lock and lend an empty `scratch`. Unless `establish` is called, no trace stays."""
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        lock = self._acquire()
        try:
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            yield
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            if not self.exists():
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
                    for folder in made:
                        folder.rmdir()
            lock.release()

    def connect(self) -> "DuckDBPyConnection":
        """DuckDB with a view of the events, the rejects and each table of one release."""
        from ..pipelines.duck import connect
        from .tables import attach

        connection = connect()
        self.store.attach(connection)
        attach(connection, self.published.resolve())
        return connection

    def silence(self) -> int:
        """Nanoseconds since the newest event or, where the log counts in its own unit, since events last came."""
        store = self.store
        if store.clock().calendar:
            return time.time_ns() - (store.newest() or 0)
        return time.time_ns() - max(
            (Clock().ticks(each["at"]) for each in store.history() if each["added"]), default=0
        )

    def _acquire(self) -> FileLock:
        lock, patience = FileLock(self.path / ".lock"), 0
        while not lock.is_locked:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                with suppress(
                    FileNotFoundError
                ):  # the writer before us was refused, and took the folder away
                    lock.acquire(timeout=patience)
            except Timeout:
                print(f"Waiting for another command that is writing to {self.path}.", file=sys.stderr)
                patience = -1
            except (PermissionError, NotADirectoryError) as error:
                raise InputError(
                    f"Cannot write to {self.path}: {error.strerror}. Name another folder with --workspace."
                ) from None
        return lock

    def _check(self) -> None:
        if self.exists():
            if (found := self.manifest()["format"]) > FORMAT:
                raise InputError(
                    f"{self.path} has format {found}, and this release reads {FORMAT}. Upgrade tidegraph."
                )
        elif self.path.is_file() or any((self.path / part).exists() for part in PARTS):
            raise InputError(
                f"{self.path} holds something other than a workspace. Give --workspace a folder of its own."
            )

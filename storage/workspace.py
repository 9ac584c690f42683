"""The folder that holds everything, and the lock that lets one writer in at a time."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from filelock import FileLock, Timeout

from ..pipelines.clock import Clock
from ..pipelines.errors import InputError
from .errors import DamageError
from .files import replace_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from .events import EventStore

FORMAT = 1
DEFAULT_WORKSPACE = "tidegraph-workspace"
PARTS = ("events", "published", "releases", "reports", "checkpoints", "mlflow", "prefect")
RELEASE_MANIFEST = "release.json"
REPAIR = "Run `tidegraph repair`, or restore it from a backup."
_held: ContextVar[frozenset[Path]] = ContextVar("workspaces_held", default=frozenset())


class Workspace:
    """The constructor writes no files."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if re.search(r"://|^\w{2,}:/", str(path)):  # a Path has dropped the second slash
            raise InputError(
                "A workspace needs a local folder, not a URL. To get its tables to a bucket or a database, "
                "add --set publish_to=URL."
            )
        self.path = Path(path).expanduser().resolve()
        self.events = self.path / "events"
        self.published = self.path / "published"
        self.releases = self.path / "releases"
        self.reports = self.path / "reports"
        self.checkpoints = self.path / "checkpoints"
        self.cache = self.path / ".saved-state"  # `forget` deletes it, so no user's folder may have its name
        self.mlflow = self.path / "mlflow"
        self.prefect = self.path / "prefect"
        self.scratch = self.path / ".scratch"
        self.manifest_file = self.path / "workspace.json"
        self.release_copy = self.path / "release.copy.json"
        self.remembered_file = self.path / "remembered.json"
        self.copies_file = self.path / "copies.json"
        self.attempt_file = self.path / "attempt.json"
        self._lock_file = self.path / ".lock"
        self._check()

    @property
    def store(self) -> "EventStore":
        from .events import EventStore

        store = EventStore(self.events)
        if self.has_published() and not store.has_manifest():
            raise DamageError(f"{self.events} has lost its manifest.json and the stored events. {REPAIR}")
        return store

    def exists(self) -> bool:
        """Also where its manifest is lost."""
        return self.manifest_file.exists() or self.has_published() or (self.events / "manifest.json").exists()

    def has_published(self) -> bool:
        return self.release_copy.exists() or any(self.releases.glob("[0-9]*/recommendations.parquet"))

    def require(self) -> "Workspace":
        if not self.exists():
            raise InputError(
                f"There is no workspace at {self.path}. Make one with `tidegraph run LOG`, "
                "or name another with --workspace."
            )
        return self

    def manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self.manifest_file.read_text("utf-8"))
            if isinstance(manifest["id"], str) and manifest["format"] <= FORMAT:
                return manifest
            found = manifest["format"]
        except OSError, ValueError, KeyError, TypeError:
            raise DamageError(f"{self.manifest_file} is missing or damaged. {REPAIR}") from None
        raise InputError(
            f"{self.path} has format {found}, and this release reads {FORMAT}. Upgrade tidegraph."
        )

    def establish(self, **facts: str) -> None:
        """Mark the folder as a workspace, and remember `facts`. Call it inside `writing`."""
        if not self.exists():
            self.write_manifest(**facts)
        elif (known := self.manifest()) | facts != known:
            self.write_manifest(**known | facts)

    def write_manifest(self, **facts: Any) -> None:
        replace_text(self.manifest_file, json.dumps({"format": FORMAT, "id": uuid4().hex} | facts, indent=1))

    def release_folder(self) -> Path | None:
        """Where `published` leads, or None before the first release."""
        folder = self.published.resolve() if self.published.is_dir() else None
        if folder and (folder.parent == self.releases or folder == self.published):
            return folder
        if os.path.lexists(self.published) or self.has_published():
            raise DamageError(f"The link {self.published} is missing, or leads to no release. {REPAIR}")
        return None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Wait for the lock, unless the caller has it, and lend an empty `scratch`.

        A first command that fails before it has stored any event leaves no trace.
        """
        if self.path in _held.get():
            yield
            return
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        lock, token = self._acquire(), _held.set(_held.get() | {self.path})
        found = None if self.exists() else set(self.path.iterdir()) - {self._lock_file}
        try:
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            yield
        except BaseException:
            if found is not None and not self.events.exists():
                self._take_back(found, made)
            raise
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            _held.reset(token)
            lock.release()

    def is_locked(self) -> bool:
        with suppress(Timeout, OSError), FileLock(self._lock_file, timeout=0):
            return False
        return True

    def _take_back(self, found: set[Path], made: list[Path]) -> None:
        with suppress(OSError):
            for folder in {self.prefect, self.scratch} - found:
                shutil.rmtree(folder, ignore_errors=True)
            for file in (self.attempt_file, self.manifest_file, self._lock_file):
                if file not in found:
                    file.unlink(missing_ok=True)
            for folder in made:
                folder.rmdir()

    def connect(self) -> "DuckDBPyConnection":
        """DuckDB with a view of the events, the rejects and each table of one release."""
        from ..pipelines.duck import connect
        from .tables import attach

        connection = connect()
        self.store.attach(connection)
        attach(connection, self.release_folder() or self.published)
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
        lock, patience = FileLock(self._lock_file), 0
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
            with suppress(DamageError):  # named by whatever needs the manifest, so that `repair` can run
                self.manifest()
        elif self.path.is_file() or any((self.path / part).exists() for part in PARTS):
            raise InputError(
                f"{self.path} holds something other than a workspace. Give --workspace a folder of its own."
            )

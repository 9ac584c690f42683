"""A release is the champion with its tables. One link, `published`, says which release counts."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from ..pipelines.errors import InputError
from .entries import Entry, Scored
from .errors import DamageError
from .files import flush, replace_text
from .workspace import RELEASE_MANIFEST, REPAIR, Workspace

FORMAT = 2
MODEL = "model"
RELEASES_KEPT = 2  # a reader that followed the link just before it moved can still finish
_SAVED_MODEL = f"{MODEL}/data/content/recommender"


class Memory(BaseModel):
    """The settings that a run starts from."""

    settings: dict[str, Any] = {}
    given: dict[str, str] = {}  # digests of the recipe, task and filters that each origin last gave
    overruled: list[str] = []  # the origins that a promotion by hand overrules, until they change


class TrainingClock(BaseModel):
    """The log as it was when `retrain_after` last started."""

    newest: int
    events: int  # 0 where the weights have yet to learn from all events
    ingest: str | None = None  # the id of the last


class Release(BaseModel):
    format: int = FORMAT
    registry: str  # where the version numbers hold
    name: str
    inputs: str = ""  # a digest of the events and settings that a run made it from
    top_k: int
    memory: Memory
    training_clock: TrainingClock
    challenger: int | None = None
    next_trials: dict[
        str, int
    ] = {}  # by pair of recipes, the time in the log from which the gate may try it again
    scored: Scored | None = None  # what the last run reported
    entries: list[Entry]
    files: dict[str, tuple[int, str]] = {}  # size and checksum, by path
    number: int = 0
    folder: Path = Field(Path(), exclude=True)

    @property
    def latest(self) -> Entry:
        return self.entries[-1]

    @property
    def last_run(self) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.action == "run"), None)

    @property
    def package(self) -> Path:
        return self.folder / MODEL

    @property
    def saved_model(self) -> Path:
        return self.folder / _SAVED_MODEL

    @property
    def saved_clustering(self) -> Path:
        """There is no such folder where the champion has no clusters."""
        return self.saved_model.with_name("clustering")

    def damaged_files(self, thorough: bool = False) -> list[Path]:
        """Those that are missing or of another size or, looking `thorough`ly, have another checksum."""
        if not self.files:
            from .format_1 import unreadable_files

            return unreadable_files(self.folder)
        return [
            path
            for name, (size, checksum) in self.files.items()
            if not (path := self.folder / name).is_file()
            or path.stat().st_size != size
            or (thorough and _checksum(path) != checksum)
        ]

    def verified(self, thorough: bool = False) -> "Release":
        for path in self.damaged_files(thorough)[:1]:
            raise DamageError(
                f"{path} is missing or damaged, so the published release is not whole. {REPAIR}"
            )
        return self


def current_release(workspace: Workspace) -> Release | None:
    folder = workspace.release_folder()
    return _read(folder / RELEASE_MANIFEST, workspace) if folder else None


def require_release(workspace: Workspace) -> Release:
    if release := current_release(workspace.require()):
        return release.verified()
    raise InputError(f"{workspace.path} has no champion yet. Train one with `tidegraph run`.")


def last_known_release(workspace: Workspace) -> Release | None:
    """The current release or, where its link or its record is damaged, the latest whose record can be read."""
    with suppress(DamageError):
        return current_release(workspace)
    return max(_readable_releases(workspace), key=lambda release: release.number, default=None)


def newest_release_folder(workspace: Workspace) -> Path:
    return workspace.releases / str(max(release_numbers(workspace), default=0))


def switch_to(workspace: Workspace, release: Release, folder: Path) -> None:
    """Make a finished folder in scratch the published one. Until the link moves, nothing has changed."""
    files = {
        path.relative_to(folder).as_posix(): (path.stat().st_size, _checksum(path))
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    number = max([release.number, *release_numbers(workspace)]) + 1
    record = release.model_copy(update={"files": files, "number": number}).model_dump_json()
    (folder / RELEASE_MANIFEST).write_text(record, "utf-8")
    flush(folder, *folder.rglob("*"))
    workspace.releases.mkdir(exist_ok=True)
    home = folder.rename(workspace.releases / str(number))
    flush(workspace.releases)
    link_to(workspace, home)
    replace_text(workspace.release_copy, record)


def link_to(workspace: Workspace, folder: Path) -> None:
    if workspace.published.is_dir() and not workspace.published.is_symlink():
        shutil.rmtree(workspace.published)  # a copy of the workspace has turned the link into a folder
    link = workspace.scratch / f"link-{folder.name}"
    link.symlink_to(folder.relative_to(workspace.path))
    link.replace(workspace.published)
    flush(workspace.path)


def drop_old_releases(workspace: Workspace, keep: int = RELEASES_KEPT) -> None:
    for number in sorted(release_numbers(workspace))[:-keep]:
        if (folder := workspace.releases / str(number)) != workspace.published.resolve():
            shutil.rmtree(folder)


def _read(path: Path, workspace: Workspace) -> Release:
    try:
        described = json.loads(path.read_text("utf-8"))
        if described["format"] > FORMAT:
            raise InputError(f"{path.parent} was published by a later release. Upgrade tidegraph.")
        if described["format"] == 1:
            from .format_1 import migrated

            described = migrated(described, path.parent / _SAVED_MODEL) | {"format": FORMAT}
            described["number"] = int(path.parent.name) if path.parent.name.isdigit() else 0
        folder = (
            workspace.releases / str(described["number"]) if path == workspace.release_copy else path.parent
        )
        return Release.model_validate(described | {"folder": folder})
    except InputError:
        raise
    except OSError, ValueError, KeyError, TypeError, IndexError:
        raise DamageError(f"{path} is missing or damaged, so the champion is unknown. {REPAIR}") from None


def _readable_releases(workspace: Workspace) -> Iterator[Release]:
    for path in (*workspace.releases.glob(f"*/{RELEASE_MANIFEST}"), workspace.release_copy):
        with suppress(DamageError):
            yield _read(path, workspace)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def release_numbers(workspace: Workspace) -> list[int]:
    return [int(folder.name) for folder in workspace.releases.glob("*") if folder.name.isdigit()]

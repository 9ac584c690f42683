"""A release is the champion with its tables. One link, `published`, says which release counts."""

import json
import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from ..pipelines.errors import InputError
from .entries import Entry
from .files import flush
from .workspace import Workspace

FORMAT = 1
MANIFEST, MODEL, WAITING = "release.json", "model", "waiting"
RELEASES_KEPT = 2  # a reader that followed the link just before it moved can still finish


class Release(BaseModel):
    format: int = FORMAT
    registry: str  # where the version numbers hold
    name: str
    job: str  # a digest of the data and settings of the last run
    top_k: int
    conditions: dict[str, Any]  # where, goal and eligibility: they hold whichever weights are served
    challenger: int | None = None
    waiting: int | None = None  # the oldest challenger that the gate has not decided on
    entries: list[Entry]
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


def current_release(workspace: Workspace) -> Release | None:
    if not workspace.published.exists():
        return None
    folder = workspace.published.resolve()
    described = json.loads((folder / MANIFEST).read_text("utf-8"))
    if described["format"] > FORMAT:
        raise InputError(f"{folder} was published by a later release. Upgrade tidegraph.")
    return Release.model_validate(described | {"folder": folder})


def require_release(workspace: Workspace) -> Release:
    if release := current_release(workspace.require()):
        return release
    raise InputError(f"{workspace.path} has no champion yet. Train one with `tidegraph run`.")


def switch_to(workspace: Workspace, release: Release, folder: Path) -> None:
    """Make a finished folder in scratch the published one. Until the last rename, nothing has changed."""
    (folder / MANIFEST).write_text(release.model_dump_json(), "utf-8")
    flush(folder, *folder.rglob("*"))
    workspace.releases.mkdir(exist_ok=True)
    number = max(_numbers(workspace), default=0) + 1
    home = folder.rename(workspace.releases / str(number))
    flush(workspace.releases)
    if workspace.published.exists() and not workspace.published.is_symlink():
        shutil.rmtree(workspace.published)  # a copy of the workspace has turned the link into a folder
    link = workspace.scratch / f"link-{number}"
    link.symlink_to(home.relative_to(workspace.path))
    link.replace(workspace.published)
    flush(workspace.path)


def drop_old_releases(workspace: Workspace, keep: int = RELEASES_KEPT) -> None:
    for number in sorted(_numbers(workspace))[:-keep]:
        if (folder := workspace.releases / str(number)) != workspace.published.resolve():
            shutil.rmtree(folder)


def _numbers(workspace: Workspace) -> list[int]:
    return [int(folder.name) for folder in workspace.releases.glob("*") if folder.name.isdigit()]

"""Make a damaged workspace whole, from its copies and from the registry."""

import shutil
from contextlib import suppress
from pathlib import Path

from ..pipelines.errors import InputError
from ..storage.errors import DamageError
from ..storage.events import EventStore
from ..storage.files import replace_text
from ..storage.pyfunc import Package
from ..storage.registry import CHAMPION, Registry
from ..storage.releases import Release, current_release, last_known_release, link_to, newest_release_folder
from ..storage.repair import repair_manifest, repair_settings
from ..storage.tracking import Tracker
from ..storage.workspace import RELEASE_MANIFEST, Workspace
from .promotion import promote
from .publishing import publish_release
from .settings import Machine
from .setup import resources


def repair(workspace: Workspace, machine: Machine | None = None) -> list[str]:
    """What it did, in sentences."""
    machine = machine or Machine()
    with workspace.require().writing():
        release = last_known_release(workspace)
        done = (
            repair_manifest(workspace, release)
            + repair_settings(workspace, release)
            + _repair_events(workspace)
        )
        with suppress(DamageError):
            if not (current := current_release(workspace)) or current.verified(thorough=True):
                return done
        if release is None or release.number < int(newest_release_folder(workspace).name):
            return [*done, _promote_the_alias(workspace, machine)]
        if not release.damaged_files(thorough=True):
            replace_text(release.folder / RELEASE_MANIFEST, release.model_dump_json())
            link_to(workspace, release.folder)
            return [*done, f"Version {release.latest.champion} is published again, as it was."]
        with resources(workspace, machine):
            return [*done, _republish(workspace, release, machine)]


def _repair_events(workspace: Workspace) -> list[str]:
    store = EventStore(workspace.events)
    if workspace.has_published() and not store.has_manifest():
        store.start_empty()
        return [
            "The stored events are lost. Ingest the logs again, and then forget again any id that was forgotten."
        ]
    return store.repair()


def _republish(workspace: Workspace, release: Release, machine: Machine) -> str:
    """The same version, with its tables made anew."""
    package, number = workspace.scratch / "fetched", release.latest.champion
    if any(path.is_relative_to(release.package) for path in release.damaged_files(thorough=True)):
        package = _fetched(workspace, release)
    else:
        shutil.copytree(release.package, package)
    with Tracker(workspace).run("repair") as run_id:
        facts = {"run_id": run_id, "action": "repair", "reason": "The damaged release was made again."}
        entry = release.latest.following(**facts)
        publish_release(
            workspace, release.model_copy(update={"entries": [*release.entries, entry]}), package, machine
        )
    return f"Version {number} is published again, with its tables made anew."


def _fetched(workspace: Workspace, release: Release) -> Path:
    registry, number = Registry(Tracker(workspace)), release.latest.champion
    with suppress(InputError):
        if registry.holds(release) and (
            folder := registry.fetch(registry.version(number), workspace.scratch / "fetched")
        ):
            _ = Package(folder, "cpu").recommender, Package(folder).clustering
            return folder
    others = ", ".join(str(other) for other in sorted(registry.versions()) if other != number) or "none"
    raise DamageError(
        f"The registry has no whole copy of version {number} either. Serve another with `tidegraph promote VERSION` "
        f"(it has: {others}), or move {workspace.published}, {workspace.releases} and {workspace.release_copy} away, "
        "and `tidegraph run` with your settings trains a first model again."
    )


def _promote_the_alias(workspace: Workspace, machine: Machine) -> str:
    """With the release's record lost, only the registry knows the champion."""
    if (number := Registry(Tracker(workspace)).aliases().get(CHAMPION)) is None:
        raise DamageError(
            "The registry names no champion either. Choose one with `tidegraph promote VERSION`."
        )
    promote(workspace, number, machine=machine)
    return f"The last release's record is lost, so the registry's champion, version {number}, is served, with no pin."

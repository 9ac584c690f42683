"""Bound the workspace's size. Events, and versions that have an alias, are never touched."""

import shutil
from collections.abc import Collection

from mlflow.entities import Run

from .registry import Registry
from .releases import Release, drop_old_releases
from .tracking import KEPT
from .workspace import Workspace


def prune(workspace: Workspace, registry: Registry, release: Release | None, keep: int | None) -> None:
    """Keep the versions, artifacts and reports of the newest `keep` runs, or of all, that came to their end."""
    published = {entry.run_id for entry in release.entries} if release else set()
    runs = registry.tracker.runs(f"tags.`{KEPT}` = 'yes'")
    whole = [run.info.run_id for run in runs if run.info.status == "FINISHED" or run.info.run_id in published]
    versions, aliased = registry.versions(), registry.aliases().values()
    needed = {*whole[:keep], *(versions[number].run_id for number in aliased if number in versions)}
    if release:
        needed |= {entry.run_id for entry in (release.latest, release.last_run) if entry}
    discard(workspace, registry, [run for run in runs if run.info.run_id not in needed])
    drop_old_releases(workspace)


def discard(workspace: Workspace, registry: Registry, runs: Collection[Run]) -> None:
    """Delete these runs' versions, artifacts and reports. Their settings and metrics stay."""
    doomed = {run.info.run_id for run in runs}
    for number, version in registry.versions().items():
        if version.run_id in doomed:
            registry.delete(number)
    for run in runs:
        shutil.rmtree(workspace.reports / run.info.run_id, ignore_errors=True)
        registry.tracker.delete_artifacts(run)

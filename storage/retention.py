"""Bound the workspace's size. Events, and files that a remaining version points to, are never touched."""

import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from ..pipelines.ingest import redact
from .artifacts import RunArtifacts
from .flow_records import prune_flow_runs
from .registry import ARTIFACT, Copies, Registry
from .releases import Release, drop_old_releases
from .workspace import Workspace


def prune(workspace: Workspace, registry: Registry, release: Release | None, keep: int | None) -> list[str]:
    """Delete the versions, artifacts, reports and flow runs of old runs. Their settings and metrics stay.

    What cannot be deleted now is left for the next call, and named in the warnings that are returned.
    """
    causes: list[str] = []
    with _noting_failure(causes):
        drop_old_releases(workspace)
    with _noting_failure(causes):
        runs, versions = registry.tracker.kept_runs(), registry.versions()
        needed = _needed_runs(registry, release, keep, runs, versions)
        old = [run for run in runs if run.info.run_id not in needed]
        expired = {number: version for number, version in versions.items() if version.run_id not in needed}
        copies = registry.copies({run.info.run_id for run in old}, apart_from=expired)
        for run in old:
            with _noting_failure(causes):
                if (reports := workspace.reports / run.info.run_id).exists():
                    shutil.rmtree(reports)
            with _noting_failure(causes):
                own = {number: each for number, each in expired.items() if each.run_id == run.info.run_id}
                _clear_run(registry, run, own, copies)
        if keep:
            names = [run.info.run_name for run in runs if run.info.run_id in needed]
            prune_flow_runs(workspace, 2 * keep, names)
    return [
        f"Old files could not be deleted{f' for {count} runs' * (count > 1)} ({cause}). The next run tries again."
        for cause, count in Counter(causes).items()
    ]


def discard_versions(workspace: Workspace, registry: Registry, numbers: Collection[int]) -> dict[int, str]:
    """Delete these versions and their packages, alias or not. Returns those that are left, each with the reason."""
    versions = {number: version for number, version in registry.versions().items() if number in numbers}
    copies = registry.copies({str(version.run_id) for version in versions.values()}, apart_from=versions)
    left = {}
    for number, version in sorted(versions.items()):
        run_id, package = str(version.run_id), version.tags[ARTIFACT]
        if copy := _copy_of(copies, run_id, package):
            left[number] = f"copied to model {copy.name} version {copy.version}"
            continue
        causes: list[str] = []
        with _noting_failure(causes):
            artifacts = RunArtifacts(registry.client, registry.client.get_run(run_id))
            _delete(registry, artifacts, [number], [package])
        if causes:
            left[number] = f"its files, {package}/ of run {run_id}, cannot be deleted ({causes[0]})"
    return left


def _needed_runs(
    registry: Registry,
    release: Release | None,
    keep: int | None,
    runs: list[Run],
    versions: Mapping[int, ModelVersion],
) -> set[str | None]:
    """Trainings are counted apart from all other runs, which therefore never push out a rollback target."""
    entries = release.entries if release else []
    published = {entry.run_id for entry in entries}
    trained = {entry.run_id for entry in entries if entry.trained}
    whole = [run.info.run_id for run in runs if run.info.status == "FINISHED" or run.info.run_id in published]
    trainings = [run_id for run_id in whole if run_id in trained]
    others = [run_id for run_id in whole if run_id not in trained]
    in_use = set(registry.aliases().values())
    if release and registry.holds(release):
        in_use |= {release.latest.champion, release.latest.weights_of}
    return {
        *trainings[:keep],
        *others[:keep],
        *(versions[number].run_id for number in in_use & versions.keys()),
        *(entry.run_id for entry in ((release.latest, release.last_run) if release else ()) if entry),
    }


def _clear_run(registry: Registry, run: Run, versions: Mapping[int, ModelVersion], copies: Copies) -> None:
    """A copied package stays with its version, and the run is looked at again until the copy is gone."""
    artifacts = RunArtifacts(registry.client, run)
    names = artifacts.names()
    copied = {name for name in names if _copy_of(copies, run.info.run_id, name)}
    numbers = [number for number, version in versions.items() if version.tags[ARTIFACT] not in copied]
    _delete(registry, artifacts, numbers, names - copied)
    if not copied:
        registry.tracker.mark_cleared(run)


def _delete(
    registry: Registry, artifacts: RunArtifacts, numbers: Collection[int], names: Collection[str]
) -> None:
    """Versions go before their files, so none is ever registered with half of them, but only if files can go."""
    if numbers:
        artifacts.require_deletable()
    for number in numbers:
        registry.delete(number)
    for name in names:
        artifacts.delete(name)


def _copy_of(copies: Copies, run_id: str, name: str) -> ModelVersion | None:
    return copies.get((run_id, name)) or copies.get((run_id, ""))


@contextmanager
def _noting_failure(causes: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each artifact store raises errors of its own
        causes.append(redact(getattr(error, "strerror", None) or str(error) or type(error).__name__))

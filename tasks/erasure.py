"""Forgetting a node: in the store, the release, the reports and, if asked, the older versions."""

import shutil
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from ..pipelines.artifacts import read_artifact, require_artifact, write_artifacts
from ..pipelines.clustering import Clustering
from ..pipelines.errors import InputError
from ..pipelines.reports import PAGES, write_report
from ..storage.artifacts import RunArtifacts
from ..storage.attempts import last_attempt, save_attempt
from ..storage.events import EventStore
from ..storage.pyfunc import Package
from ..storage.registry import Registry
from ..storage.releases import Release, current_release, drop_old_releases
from ..storage.reports import CLUSTER_ARTIFACTS, REPORT_ARTIFACTS, write_cluster_report
from ..storage.retention import discard_versions, prune
from ..storage.tracking import Tracker, tracking_place
from ..storage.workspace import Workspace
from .publishing import package_path, publish_release, register_package
from .settings import Machine
from .setup import resources
from .step import say


@dataclass(frozen=True)
class Forgotten:
    node: str
    side: str
    events: int
    rejected: int
    champion: int | None
    older_versions: list[int]  # those that held the id
    deleted: bool
    undeleted: dict[int, str]  # why each of these could not be deleted


def forget(
    workspace: Workspace,
    node: str,
    side: str | None = None,
    delete_versions: bool = False,
    machine: Machine | None = None,
    unseen: bool = False,
) -> Forgotten:
    """It reads no log and no list, and is safe to repeat, so a call that was cut short is finished by the next."""
    machine = machine or Machine()
    with workspace.require().writing(), resources(workspace, machine):
        # A server that is down, or a damaged release, stops this before anything changes.
        registry, previous = Registry(Tracker(workspace)), current_release(workspace)
        previous = previous and previous.verified(thorough=True)
        found = workspace.store.find(node, side)
        node, side = found.node, found.side
        older = _versions_holding(workspace, registry, node, side)
        is_served = bool(previous and Package(previous.package).holds(node, side))
        if not (found.known or older or is_served or unseen):
            raise InputError(
                f"The workspace has no {side} {node!r}, so nothing was erased. Check the id: letter case and leading "
                "zeros count. To keep out an id that has not come yet, add --unseen."
            )
        erased = workspace.store.forget(node, side)
        champion = previous.latest.champion if previous else None
        if previous and is_served:
            champion = _republish_without(workspace, previous, node, side, machine)
        if release := current_release(workspace):
            registry.follow(release)
        drop_old_releases(workspace, keep=1)
        for folder in (workspace.checkpoints, workspace.cache):
            shutil.rmtree(folder, ignore_errors=True)
        _clean_reports(workspace, registry.tracker, node, side)
        if attempt := last_attempt(workspace):
            [attempt.message] = workspace.store.without_forgotten([attempt.message]).values()
            save_attempt(workspace, attempt)
        undeleted = discard_versions(workspace, registry, older) if delete_versions else {}
        for warning in prune(workspace, registry, release, keep=None) if delete_versions else ():
            say(warning)  # failed runs may hold a package that no version names
        return Forgotten(
            node, side, erased.events, erased.rejected, champion, older, delete_versions, undeleted
        )


def _versions_holding(workspace: Workspace, registry: Registry, node: str, side: str) -> list[int]:
    def holds(number: int) -> bool:
        with TemporaryDirectory(dir=workspace.scratch) as scratch:
            folder = registry.fetch(versions[number], Path(scratch))
            return bool(folder and Package(folder).holds(node, side))

    return list(filter(holds, sorted(versions := registry.versions())))


def _republish_without(
    workspace: Workspace, previous: Release, node: str, side: str, machine: Machine
) -> int:
    """From the champion's own history, so that no event is published that a run has not checked."""
    package, last, clusters = Package(previous.package, machine.device), previous.latest, None
    served, tracker = package.recommender, Tracker(workspace)
    served.forget(node, side)
    served.save(saved := workspace.scratch / "served")
    if package.clustering:
        package.clustering.without(node, side).save(clusters := workspace.scratch / "clusters")
    totals, newest = workspace.store.accepted().totals(), served.newest
    with tracker.run("forget") as run_id:
        champion = register_package(
            workspace, run_id, saved, clusters, package.scores, last.weights_of, fingerprint=""
        )
        del served, package
        entry = last.following(
            run_id=run_id,
            action="forget",
            reason="A node was erased; the weights stay.",
            version=champion,
            champion=champion,
            as_of=newest,
            events=min(totals.events, last.events),
            nodes=min(totals.nodes, last.nodes),
        )
        changes = {"entries": [*previous.entries, entry], "inputs": ""}
        release = previous.model_copy(update=changes | {"registry": tracking_place(), "name": tracker.name})
        publish_release(workspace, release, package_path(workspace), machine)
    return champion


def _clean_reports(workspace: Workspace, tracker: Tracker, node: str, side: str) -> None:
    """Their artifacts are rewritten too, since `report` rebuilds from those."""
    runs = {run.info.run_id: RunArtifacts(tracker.client, run) for run in tracker.kept_runs()}
    for page in workspace.reports.glob(f"*/{PAGES['clusters']}"):
        if page.parent.name not in runs:  # of another registry, so it cannot be made again
            page.unlink()
    for run_id, artifacts in runs.items():
        with TemporaryDirectory(dir=workspace.scratch) as scratch:
            pages = workspace.reports / run_id
            # Each page goes up first, because a repeated call finds what is left to do by the artifacts.
            if (folder := artifacts.download(CLUSTER_ARTIFACTS, Path(scratch))) and _cleaned_clusters(
                folder, node, side
            ):
                artifacts.upload_page(write_cluster_report(folder, pages))
                artifacts.upload(folder, CLUSTER_ARTIFACTS)
            if (folder := artifacts.download(REPORT_ARTIFACTS, Path(scratch))) and _cleaned_texts(
                folder, workspace.store
            ):
                artifacts.upload_page(write_report(folder, pages / PAGES["links"]))
                artifacts.upload(folder, REPORT_ARTIFACTS)


def _cleaned_clusters(folder: Path, node: str, side: str) -> bool:
    clustering = Clustering.load(folder)
    cleaned = clustering.without(node, side)
    if is_changed := len(cleaned.partners) < len(clustering.partners) or cleaned.report != clustering.report:
        cleaned.save(folder)
    return is_changed


def _cleaned_texts(folder: Path, store: EventStore) -> bool:
    """The link report names no node, but a log's name or an ingest's note may."""
    run, ingests = require_artifact(folder, "run"), read_artifact(folder, "ingests") or []
    lists = [texts for texts in (run.get("logs"), *(ingest["notes"] for ingest in ingests)) if texts]
    cleaned = store.without_forgotten(set(chain.from_iterable(lists)))
    for texts in lists:
        texts[:] = map(cleaned.get, texts)
    write_artifacts(folder, run=run, ingests=ingests or None)
    return any(text != clean for text, clean in cleaned.items())

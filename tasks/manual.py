"""What people do to the champion by hand: promote, roll back and forget. No flow is needed for these."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..pipelines.errors import InputError
from ..pipelines.recommending import Recommender
from ..pipelines.recommending.reuse import CONDITIONS
from ..storage.pyfunc import Package
from ..storage.releases import Entry, Release, current_release, drop_old_releases
from ..storage.reports import write_cluster_report
from ..storage.retention import discard_versions, prune
from ..storage.tracking import tracking_place
from ..storage.workspace import Workspace
from .job import Job
from .publishing import publish_release, register_package
from .settings import RunSettings


def promote(workspace: Workspace, number: int, pin: bool = False, ray_address: str | None = None) -> Entry:
    """Serve a version's weights. If events or rules have moved on since, they get a new version with fresh state."""
    with Job(workspace.require(), settings={"ray_address": ray_address}).working() as job:
        _ = job.on_ray
        version = job.registry.version(number)
        folder = job.registry.fetch(version, workspace.scratch / "fetched")
        if folder is None:
            raise InputError(f"The files of version {number} have been deleted. Promote another version.")
        package, previous = Package(folder), job.previous
        old = package.recommender
        conditions = previous.conditions if previous else _own_conditions(old)
        served = job.refreshed(old, conditions)
        clustering = Package(previous.package).clustering if previous else None
        up_to_date = (
            version.tags["fingerprint"] == workspace.store.fingerprint()
            and _rules(old) == _rules(served)
            and (package.clustering or not clustering)
        )
        champion, weights_of = number, int(version.tags.get("weights_of", number))
        with job.tracker.run("promote") as run_id:
            if not up_to_date:
                clustering = clustering and clustering.extended(served.model.history)
                champion = register_package(job, run_id, served, clustering, weights_of)
                folder = workspace.scratch / "model"
            reason = f"Version {number} was promoted by hand{' and pinned' * pin}."
            entry = _entry(
                job,
                run_id,
                served,
                champion,
                action="promote",
                weights_of=weights_of,
                pinned=pin,
                reason=reason,
            )
            _publish(job, entry, folder, conditions)
        drop_old_releases(workspace)
        return entry


@dataclass(frozen=True)
class Forgotten:
    node: str
    side: str
    events: int
    rejected: int
    champion: int | None
    older_versions: list[int]  # those that held the id
    deleted: bool


def forget(
    workspace: Workspace,
    node: str,
    side: str | None = None,
    delete_versions: bool = False,
    ray_address: str | None = None,
) -> Forgotten:
    """Safe to repeat, so a call that was cut short is finished by the next."""
    with Job(workspace.require(), settings={"ray_address": ray_address}).working() as job:
        registry, _ = job.registry, job.on_ray  # a server that is down stops this before anything changes
        erased = workspace.store.forget(node, side)
        node, side = erased.node, erased.side
        champion = _republish_without(job, job.previous, node, side) if job.previous else None
        drop_old_releases(workspace, keep=1)
        shutil.rmtree(workspace.checkpoints, ignore_errors=True)
        older = {
            number: str(version.run_id)
            for number, version in sorted(registry.versions().items())
            if (folder := registry.fetch(version, workspace.scratch / "fetched"))
            and _holds_once(folder, node, side)
        }
        if delete_versions:
            discard_versions(workspace, registry, older)
            prune(workspace, registry, current_release(workspace), keep=None)  # failed runs hold clusters too
        return Forgotten(node, side, erased.events, erased.rejected, champion, list(older), delete_versions)


def _republish_without(job: Job, previous: Release, node: str, side: str) -> int:
    package, last = Package(previous.package), previous.latest
    if not package.holds(node, side) and previous.waiting is None:
        return last.champion
    served = job.refreshed(package.recommender, previous.conditions)
    clustering = package.clustering and package.clustering.without(node, None if side == "node" else side)
    with job.tracker.run("forget") as run_id:
        champion = register_package(job, run_id, served, clustering, last.weights_of)
        entry = _entry(
            job,
            run_id,
            served,
            champion,
            action="forget",
            weights_of=last.weights_of,
            pinned=last.pinned,
            reason="A node was erased; the weights stay.",
        )
        _publish(job, entry, job.workspace.scratch / "model", previous.conditions)
    if clustering and previous.last_run:
        clustering.save(job.clusters)
        write_cluster_report(job.clusters, job.workspace.reports / previous.last_run.run_id)
    return champion


def _holds_once(folder: Path, node: str, side: str) -> bool:
    """Looks at a fetched package, and makes room for the next."""
    held = Package(folder).holds(node, side)
    shutil.rmtree(folder)
    return held


def _entry(job: Job, run_id: str, served: Recommender, champion: int, **facts: Any) -> Entry:
    totals = job.workspace.store.totals()
    return Entry(
        run_id=run_id,
        version=champion,
        as_of=served.newest,
        model=served.name,
        promoted=facts["action"] == "promote",
        champion=champion,
        champion_model=served.name,
        events=totals.events,
        nodes=totals.nodes,
        **facts,
    )


def _publish(job: Job, entry: Entry, package: Path, conditions: dict[str, Any]) -> None:
    """The last run's digest is kept, so that a run with nothing new does not undo a rollback."""
    previous = job.previous
    release = Release(
        registry=tracking_place(),
        name=job.tracker.name,
        job=previous.job if previous else "",
        top_k=previous.top_k if previous else RunSettings().top_k,
        conditions=conditions,
        entries=[*(previous.entries if previous else []), entry],
    )
    publish_release(job, release, package)
    job.registry.follow(release)


def _own_conditions(recommender: Recommender) -> dict[str, Any]:
    return recommender.model.settings.model_dump(include=CONDITIONS) | recommender.eligibility.model_dump()


def _rules(recommender: Recommender) -> tuple[object, ...]:
    return recommender.model.settings.where, recommender.model.settings.goal, recommender.eligibility

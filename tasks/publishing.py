"""Make a package the champion, with its tables. Runs, promotions and erasures all end here."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..pipelines.recommending.answers import with_names_by_id
from ..pipelines.recommending.saved import describe
from ..pipelines.recommending.shards import (
    all_embeddings,
    all_forecasts,
    all_nodes,
    all_recommendations,
    all_related,
)
from ..storage.entries import Entry
from ..storage.events import EventStore
from ..storage.pyfunc import Package, save_package
from ..storage.registry import Registry
from ..storage.releases import MODEL, Release, TrainingClock, switch_to
from ..storage.tables import write_tables
from ..storage.tracking import Tracker
from ..storage.workspace import RELEASE_MANIFEST, Workspace
from .settings import Machine


def package_path(workspace: Workspace, artifact: str = MODEL) -> Path:
    return workspace.scratch / artifact


def register_package(
    workspace: Workspace,
    run_id: str,
    saved_model: Path,
    clustering: Path | None = None,
    scores: Path | None = None,
    weights_of: int | None = None,
    artifact: str = MODEL,
    fingerprint: str | None = None,
) -> int:
    """The new version's number. Its package stays at `package_path`. By default it has observed the whole store."""
    package, saved = package_path(workspace, artifact), describe(saved_model)
    save_package(package, saved_model, clustering, scores)
    tags = {
        "model": saved.name,
        "settings": saved.settings.model_dump_json(exclude={"allow", "block", "lists"}),
        "fingerprint": workspace.store.fingerprint() if fingerprint is None else fingerprint,
    }
    tags |= {"weights_of": str(weights_of)} if weights_of else {}
    return Registry(Tracker(workspace)).register(run_id, package, tags, artifact)


def clock_at(entry: Entry, store: EventStore) -> TrainingClock:
    return TrainingClock(
        newest=entry.as_of, events=entry.events, ingest=next(reversed(store.ingest_ids()), None)
    )


def publish_release(workspace: Workspace, release: Release, package: Path, machine: Machine) -> None:
    """The tables come from the saved package, so they hold what it will answer, and prove that it loads."""
    folder = workspace.scratch / "release"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(package, folder / MODEL)
    served, on_ray = Package(package, machine.device), bool(machine.ray_address)
    recommender = served.recommender
    recommender.model.history.cache = workspace.cache
    answers = {
        "recommendations": recommendations(served, release.top_k, on_ray),
        "lists": _named_lists(served, release.top_k, on_ray),
        "related": all_related(recommender, release.top_k),
        "forecasts": all_forecasts(recommender),
        "embeddings": all_embeddings(recommender),
        "nodes": all_nodes(recommender),
    }
    if served.clustering:
        history = recommender.model.history
        answers["clusters"] = iter([with_names_by_id(served.clustering.members(history), history)])
    write_tables(folder, answers, release.entries, recommender.model.schema.clock)
    switch_to(workspace, release, folder)


def recommend_again(release: Release, k: int, machine: Machine, **filters: Any) -> pa.Table:
    """Other lists than the published ones, for all sources. It writes nothing."""
    with ExitStack() as stack:
        if machine.ray_address:
            from .remote.cluster import connected

            stack.enter_context(
                connected(machine.ray_address, release.folder / RELEASE_MANIFEST, writing=False)
            )
        return pa.concat_tables(
            recommendations(Package(release.package, machine.device), k, bool(machine.ray_address), **filters)
        )


def recommendations(package: Package, k: int, on_ray: bool, **filters: Any) -> Iterator[pa.Table]:
    """For all sources, a shard at a time."""
    if not on_ray:
        return all_recommendations(package.recommender, k, **filters)
    from .remote.recommending import spread_recommendations

    return spread_recommendations(package, k, package.device, **filters)


def _named_lists(package: Package, top_k: int, on_ray: bool) -> Iterator[pa.Table]:
    for name, own in package.recommender.eligibility.lists.items():
        for shard in recommendations(package, own.k or top_k, on_ray, list=name):
            yield shard.append_column("list", pa.repeat(name, len(shard)))

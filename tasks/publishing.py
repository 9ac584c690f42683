"""Make a package the champion, with its tables. Runs, promotions and erasures all end here."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from ..pipelines.clustering import Clustering
from ..pipelines.recommending import Recommender
from ..pipelines.recommending.shards import all_embeddings, all_recommendations
from ..storage.pyfunc import Package, save_package
from ..storage.releases import MANIFEST, MODEL, WAITING, Release, switch_to
from ..storage.tables import write_tables
from .job import Job


def register_package(
    job: Job,
    run_id: str,
    recommender: Recommender,
    clustering: Clustering | None,
    weights_of: int | None = None,
    artifact: str = "model",
) -> int:
    """The new version's number. Its package stays in scratch, in a folder named `artifact`."""
    package = job.workspace.scratch / artifact
    save_package(package, recommender, clustering)
    tags = {
        "model": recommender.name,
        "settings": recommender.model.settings.model_dump_json(exclude={"allow", "block"}),
        "fingerprint": job.workspace.store.fingerprint(),
    }
    return job.registry.register(
        run_id, package, tags | ({"weights_of": weights_of} if weights_of else {}), artifact
    )


def publish_release(job: Job, release: Release, package: Path, waiting: Path | None = None) -> None:
    """The tables come from the saved package, so they hold what it will answer, and prove that it loads."""
    folder = job.workspace.scratch / "release"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(package, folder / MODEL)
    if waiting:
        shutil.copytree(waiting, folder / WAITING)
    served = Package(package)
    answers = {
        "recommendations": recommendations(served, release.top_k, job.on_ray),
        "embeddings": all_embeddings(served.recommender),
    }
    if served.clustering:
        answers["clusters"] = iter([served.clustering.assignments])
    write_tables(folder, answers, release.entries, served.recommender.model.schema.clock)
    switch_to(job.workspace, release, folder)


def recommend_again(release: Release, k: int, ray_address: str | None, device: str) -> pa.Table:
    """Lists of another length than the published ones, for all sources. It writes nothing."""
    with ExitStack() as stack:
        if ray_address:
            from .remote.cluster import connected

            stack.enter_context(connected(ray_address, release.folder / MANIFEST, writing=False))
        return pa.concat_tables(recommendations(Package(release.package, device), k, bool(ray_address)))


def recommendations(package: Package, k: int, on_ray: bool) -> Iterator[pa.Table]:
    """For all sources, a shard at a time."""
    if not on_ray:
        return all_recommendations(package.recommender, k)
    from .remote.recommending import spread_recommendations

    return spread_recommendations(package, k, package.device)

"""Make a package the champion, with its tables. Runs, promotions and erasures all end here."""

import shutil
from pathlib import Path

from ..pipelines.clustering import Clustering
from ..pipelines.serving import Recommender
from ..pipelines.serving.shards import all_embeddings, all_recommendations
from ..storage.pyfunc import Package, save_package
from ..storage.releases import MODEL, WAITING, Release, switch_to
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
        "recommendations": all_recommendations(served.recommender, release.top_k),
        "embeddings": all_embeddings(served.recommender),
    }
    if served.clustering:
        answers["clusters"] = iter([served.clustering.assignments])
    write_tables(folder, answers, release.entries, served.recommender.model.schema.clock)
    switch_to(job.workspace, release, folder)

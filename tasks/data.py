"""From raw logs to a prepared dataset. The store changes last, once nothing can be refused any more."""

import hashlib
import json
import shutil
from pathlib import Path

from ..pipelines.clock import Clock
from ..pipelines.errors import InputError
from ..pipelines.recommending import Eligibility
from ..pipelines.reports import profile_log, write_artifacts
from ..storage.errors import SilentFeedError
from ..storage.events import IngestResult
from ..storage.releases import current_release
from .job import Job
from .step import say, step


@step
def ingest(job: Job) -> None:
    store = job.workspace.store
    if not job.logs and not store.exists():
        raise InputError(
            f"There are no events in {job.workspace.path} yet. Name a log: tidegraph run LOG. "
            "`tidegraph example` writes one to try."
        )
    _ = job.on_ray  # a cluster that cannot be used is refused before any work
    shutil.rmtree(job.staged, ignore_errors=True)
    store.stage(job.logs, job.plan.log, job.staged)


@step
def validate(job: Job) -> None:
    job.workspace.store.validate(job.staged)


@step
def is_news(job: Job) -> bool:
    """Whether the events or the settings differ from the last published run's."""
    store, previous = job.workspace.store, job.previous
    if previous is None or store.fingerprint(job.staged) != store.fingerprint():
        return True
    # The count differs if a promotion observed events whose ingest was then undone.
    return previous.job != digest(job) or previous.latest.events != store.totals().events


@step
def prepare(job: Job) -> None:
    from ..pipelines.clustering import check_clustering
    from ..pipelines.clustering.embedding import settings_of_model
    from ..pipelines.models import model_class
    from ..pipelines.recommending import prepare_for
    from ..pipelines.training.memory import check_memory

    settings = job.settings
    Eligibility.read(settings)
    events = job.workspace.store.write_event_file(job.events, settings.where, settings.goal, job.staged)
    dataset = prepare_for(events, settings, job.plan.run.test)
    models = [(model_class(job.model), settings)]
    if job.plan.run.clustering:
        check_clustering(events, job.plan.clusters)
        of_clusters = settings_of_model(
            job.plan.clusters, max_memory=settings.max_memory, device=settings.device
        )
        models.append((model_class(job.plan.clusters.cluster_model), of_clusters))
    check_memory(dataset, *models, evaluated=job.plan.run.test > 0)
    dataset.save(job.dataset)
    write_artifacts(job.artifacts, profile=profile_log(events, (dataset.train_stop, dataset.validation_stop)))


@step
def store_events(job: Job) -> IngestResult:
    job.workspace.establish()
    result = job.workspace.store.commit(job.staged)
    say(str(result))
    return result


@step
def open_tracking(job: Job) -> None:
    """Before any training, so that a server that is down costs none. It mends aliases that a kill left behind."""
    registry = job.registry
    if job.previous:
        registry.follow(job.previous)


@step
def tidy(job: Job) -> None:
    """Move the aliases after the published link, and apply the retention."""
    from ..storage.retention import prune

    if release := current_release(job.workspace):
        job.registry.follow(release)
    prune(job.workspace, job.registry, release, job.plan.run.keep)


@step
def check_feed(job: Job) -> None:
    if job.plan.run.max_silence is None:
        return
    silence, wall = job.workspace.silence(), Clock()
    if silence > wall.duration(job.plan.run.max_silence):
        raise SilentFeedError(
            f"The feed has been silent for {wall.spoken(silence)}, longer than "
            f"max_silence={job.plan.run.max_silence}. Check the export, or raise that setting."
        )


def digest(job: Job) -> str:
    """Of everything that decides what a run on the stored events publishes."""
    from ..storage.tracking import tracking_place

    files = [
        value for part in (job.settings, job.plan.clusters) for _, value in part if isinstance(value, Path)
    ]
    parts = [
        job.workspace.store.fingerprint(),
        job.settings.model_dump(mode="json"),
        job.plan.run.model_dump(exclude={"keep", "max_silence"}),
        job.plan.clusters.model_dump(mode="json"),
        [hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()],
        tracking_place(),
    ]
    as_text = json.loads(
        json.dumps(parts, sort_keys=True), parse_int=str, parse_float=str
    )  # a flag's "5" is 5
    return hashlib.sha256(repr(as_text).encode()).hexdigest()[:16]

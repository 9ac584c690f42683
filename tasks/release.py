"""The end of a run: register, report and publish."""

import shutil
from datetime import UTC, datetime

from ..pipelines.clustering import Clustering
from ..pipelines.evaluation.gate import METRIC
from ..pipelines.ingest import redact
from ..pipelines.recommending import load
from ..pipelines.reports import write_artifacts
from ..storage.events import IngestResult
from ..storage.releases import Entry, Release
from ..storage.reports import REPORT_ARTIFACTS, render_reports
from ..storage.tracking import tracking_place
from .data import digest
from .gate import Verdict, conditions_of
from .job import Job
from .models import Scores
from .publishing import publish_release, register_package
from .step import say, step


@step
def register(job: Job, run_id: str, verdict: Verdict, stored: IngestResult, scores: Scores) -> Entry:
    """The candidate always gets a version. So do older weights that go on being served, with their fresh state."""
    clustering = Clustering.load(job.clusters) if job.plan.run.clustering else None
    served = load(job.candidate, job.settings.device)
    champion = version = register_package(job, run_id, served, clustering)
    if verdict.served:
        served = load(verdict.served, job.settings.device)
        champion = register_package(job, run_id, served, clustering, verdict.weights_of, "champion")
    return Entry(
        run_id=run_id,
        version=version,
        as_of=served.newest,
        action="run",
        model=job.plan.run.model,
        promoted=verdict.promoted,
        champion=champion,
        champion_model=served.name,
        weights_of=verdict.weights_of or version,
        pinned=bool(job.previous and job.previous.latest.pinned),
        reason=verdict.reason,
        events=stored.events,
        nodes=stored.nodes,
        added=stored.added,
        scores=scores,
    )


@step
def report(job: Job, verdict: Verdict, entry: Entry) -> None:
    store, client = job.workspace.store, job.tracker.client
    run = {
        "model": entry.model,
        "settings": job.settings.model_dump(mode="json"),
        "run_id": entry.run_id,
        "version": entry.version,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "fingerprint": store.fingerprint(),
        "logs": [redact(log) for log in job.logs],
    }
    gate = {"promoted": entry.promoted, "reason": entry.reason}
    if job.previous and (compared := verdict.comparison) and compared.interval:
        gate |= {
            "champion_version": job.previous.latest.champion,
            "metric": METRIC,
            "candidate": compared.contender,
            "champion": compared.champion,
            "interval": compared.interval,
            "margin": compared.margin,
            "rows": compared.lists,
        }
    write_artifacts(job.artifacts, run=run, gate=gate, ingests=store.history())
    client.log_artifacts(entry.run_id, str(job.artifacts), REPORT_ARTIFACTS)
    for page in render_reports(client, entry.run_id, job.workspace.reports / entry.run_id):
        client.log_artifact(entry.run_id, str(page))


@step
def publish(job: Job, verdict: Verdict, entry: Entry) -> Release:
    waiting = entry.version if verdict.waiting == job.candidate else job.previous and job.previous.waiting
    release = Release(
        registry=tracking_place(),
        name=job.tracker.name,
        job=digest(job),
        top_k=job.plan.run.top_k,
        conditions=conditions_of(job),
        challenger=None if entry.promoted else entry.version,
        waiting=waiting if verdict.waiting else None,
        entries=[*(job.previous.entries if job.previous else []), entry],
    )
    package = job.workspace.scratch / ("model" if entry.promoted else "champion")
    publish_release(job, release, package, verdict.waiting)
    shutil.rmtree(job.workspace.checkpoints, ignore_errors=True)
    say(entry.reason)
    return release

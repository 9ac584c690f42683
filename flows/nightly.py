"""From raw logs to a published champion."""

from typing import Any

from ..storage.events import IngestResult
from ..storage.workspace import DEFAULT_WORKSPACE
from ..tasks import data
from ..tasks.job import Job
from ..tasks.outcome import outcome
from ..tasks.step import rehearse, say
from .base import job_for, workspace_flow


def _rehearse(job: Job) -> None:
    rehearse(job, data.ingest)
    rehearse(job, data.validate)
    if rehearse(job, data.is_news):
        rehearse(job, data.prepare)


@workspace_flow(_rehearse)
def run(
    logs: list[str] | None = None, workspace: str = DEFAULT_WORKSPACE, settings: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Ingest, validate, train, evaluate, cluster, register, report and publish."""
    with job_for(logs, workspace, settings) as job:
        data.ingest(job)
        data.validate(job)
        if news := data.is_news(job):
            data.prepare(job)
        stored = data.store_events(job)
        data.open_tracking(job)
        if news:
            _retrain(job, stored)
        else:
            say("The events and settings are those of the last run, so there is nothing to train.")
        data.tidy(job)
        data.check_feed(job)
        return outcome(job.workspace, stored, news)


def _retrain(job: Job, stored: IngestResult) -> None:
    from ..tasks import gate, models, release

    with job.tracker.run(job.plan.run.model) as run_id:
        models.train(job, run_id)
        scores = models.evaluate(job, run_id)
        scores |= models.cluster(job, run_id)
        scores |= models.monitor(job, run_id, scores.get("clusters", {}).get("churn"))
        verdict = gate.gate(job)
        entry = release.register(job, run_id, verdict, stored, scores)
        release.report(job, verdict, entry)
        release.publish(job, verdict, entry)

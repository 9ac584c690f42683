"""Several models or settings on one split."""

from typing import Any

from ..storage.workspace import DEFAULT_WORKSPACE
from ..tasks import data
from ..tasks.job import Job
from ..tasks.step import rehearse
from .base import job_for, workspace_flow

Grid = dict[str, list[Any]]


def _rehearse(job: Job, models: list[str] | None, grid: Grid | None, by: str | None) -> None:
    from ..tasks.trials import plan_trials

    plan_trials(job, models, grid, by)
    for step in (data.ingest, data.validate, data.prepare):
        rehearse(job, step)


@workspace_flow(_rehearse)
def compare(
    logs: list[str] | None = None,
    workspace: str = DEFAULT_WORKSPACE,
    settings: dict[str, Any] | None = None,
    models: list[str] | None = None,
    grid: Grid | None = None,
    by: str | None = None,
) -> dict[str, Any]:
    """Train each of `models` with each combination in `grid`, and register the best on validation."""
    from ..tasks import trials

    with job_for(logs, workspace, settings) as job:
        planned = trials.plan_trials(job, models, grid, by)
        data.ingest(job)
        data.validate(job)
        data.prepare(job)
        stored = data.store_events(job)
        data.open_tracking(job)
        with job.tracker.run("compare") as run_id, trials.started(job, planned) as endings:
            entries = [trials.attempt(job, run_id, *pair) for pair in zip(planned, endings, strict=True)]
            result = trials.register_best(job, run_id, planned, entries)
        data.tidy(job)
        return stored.counts() | result

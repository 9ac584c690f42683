"""Several models or settings on one split."""

from typing import Any

from .base import working_in, workspace_flow


@workspace_flow(is_attempt=False)
def compare(
    logs: list[str] | None = None,
    workspace: str | None = None,
    settings: dict[str, Any] | None = None,
    models: list[str] | None = None,
    grid: dict[str, list[Any]] | None = None,
    by: str | None = None,
    config: str | None = None,
) -> dict[str, Any]:
    """Backtest each of `models` with each combination in `grid`, and register the best on validation."""
    from ..tasks import data, feed, tracking, trials
    from ..tasks.setup import check_workspace, resources

    with working_in(workspace, config, is_attempt=False) as place:
        check_workspace(place)
        setup, planned = trials.plan_trials(place, logs or [], settings or {}, config, models, grid or {}, by)
        with resources(place, setup.settings.machine):
            staged = data.validate(setup, data.ingest(setup))
            prepared = data.prepare(setup, staged)
            trials.write_split(setup, prepared, planned)
            stored = data.store_events(setup, staged)
            feed.check_feed(setup, prepared)
            tracking.open_tracking(setup)
            with tracking.run(setup, "compare") as run_id, trials.started(setup, planned) as endings:
                entries = [
                    trials.run_trial(place, run_id, *pair) for pair in zip(planned, endings, strict=True)
                ]
                result = trials.register_best(place, run_id, planned, entries)
        tracking.tidy(setup)
        return stored.counts() | result

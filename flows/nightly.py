"""From raw logs to a published champion."""

from typing import TYPE_CHECKING, Any

from .base import working_in, workspace_flow

if TYPE_CHECKING:
    from ..storage.events import IngestResult
    from ..tasks.night import Night


@workspace_flow(is_attempt=True)
def run(
    logs: list[str] | None = None,
    workspace: str | None = None,
    settings: dict[str, Any] | None = None,
    config: str | None = None,
    accept: bool = False,
) -> dict[str, Any]:
    """Store the new events, check them, train if that is due, and publish."""
    # The steps load torch, which an embedded server's start leaves time for.
    from ..tasks import copying, data, feed, planning, tracking
    from ..tasks.night import Night
    from ..tasks.outcome import outcome
    from ..tasks.setup import check_workspace, configure, remembering, resources
    from ..tasks.step import say

    with working_in(workspace, config, is_attempt=True) as place:
        check_workspace(place)
        setup = configure(place, logs or [], settings or {}, config)
        copying.check_destinations(setup)
        with resources(place, setup.settings.machine):
            staged = data.validate(setup, data.ingest(setup))
            prepared = data.prepare(setup, staged) if planning.has_work(setup, staged) else None
            plan = data.plan(setup, prepared, staged) if prepared else None
            stored = data.store_events(setup, staged)
            with remembering(setup, plan.settings if plan else setup.with_champions_recipe(setup.settings)):
                if prepared and not accept:
                    feed.check_feed(setup, prepared)
                feed.accept_events(setup)
                tracking.open_tracking(setup)
                if prepared and plan:
                    with tracking.run(setup, f"{plan.action} {plan.settings.run.model}") as run_id:
                        _publish(Night(setup, prepared, plan, run_id), stored)
                else:
                    say("The events and settings are those of the last run, so there is nothing to train.")
        tracking.tidy(setup)
        copying.copy_tables(setup)
        feed.check_silence(setup)
        return outcome(place, stored, plan is not None, setup.changes)


def _publish(night: "Night", stored: "IngestResult") -> None:
    from ..tasks import release, scoring, training, watching
    from ..tasks.release import Choice

    wanted, action = night.plan.settings, night.plan.action
    if action in ("refresh", "retrain"):
        choice = Choice(wanted, scoring.judge_champion(night))
        served = training.refresh(night) if action == "refresh" else training.fit_on_all_events(night, None)
    else:
        winner = candidate = training.backtest(night, wanted)
        comparison = None
        if action == "gate":
            champion = training.backtest(night, night.setup.with_champions_recipe(wanted))
            comparison = training.gate(night, candidate, champion)
            winner = candidate if comparison.outcome == "passed" else champion
        choice = Choice(winner.settings, winner.scores, candidate, comparison)
        served = training.fit_on_all_events(night, winner)
    clusters = watching.cluster(night, served)
    entry = release.register(night, choice, served, clusters, watching.monitor(night, clusters), stored)
    release.report(night, choice, served, entry)
    release.publish(night, choice, entry)

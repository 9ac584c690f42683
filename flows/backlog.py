"""Keep a deployment's overdue runs down to one. Runs that someone started by hand are left alone."""

from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort

from .rhythm import Rhythm, surplus

SCHEDULED = "auto-scheduled"  # the tag that Prefect's scheduler gives its runs


class Backlog:
    def __init__(self, client: SyncPrefectClient, deployment: UUID) -> None:
        self.client, self.deployment = client, deployment

    def catch_up(self, rhythm: Rhythm) -> datetime | None:
        """At the start: queue one run if a tick has had none that came to its end, and return that tick."""
        # The scheduler looks only ahead, and only now and then. A tick before its next look would be lost.
        self.client.request("POST", "/deployments/{id}/schedule", path_params={"id": self.deployment})
        now = datetime.now(UTC)
        while left_over := self._overdue(now):  # they have the parameters of the last start
            for run in left_over:
                self.client.delete_flow_run(run.id)
        if tick := rhythm.missed(self._last_start(state={"type": {"any_": ["COMPLETED", "FAILED"]}}), now):
            self.client.create_flow_run_from_deployment(self.deployment, tags=[SCHEDULED, "catch-up"])
        return tick

    def thin(self) -> None:
        """While a long run lasts, the ticks that it overruns queue up."""
        overdue = self._overdue(datetime.now(UTC))
        ticks = {run.id: run.expected_start_time for run in overdue if run.expected_start_time}
        needless = surplus(ticks.values(), self._last_start()) if ticks else set()
        for run_id, tick in ticks.items():
            if tick in needless:
                self.client.delete_flow_run(run_id)

    def _overdue(self, now: datetime) -> list[FlowRun]:
        return self._runs(
            FlowRunSort.EXPECTED_START_TIME_ASC,
            state={"type": {"any_": ["SCHEDULED"]}},
            start_time={"is_null_": True},
            expected_start_time={"before_": now},
        )

    def _last_start(self, **conditions: object) -> datetime | None:
        runs = self._runs(FlowRunSort.START_TIME_DESC, 1, start_time={"is_null_": False}, **conditions)
        # Prefect lets a run start up to half a second before its tick.
        return max(
            (at for run in runs for at in (run.start_time, run.expected_start_time) if at), default=None
        )

    def _runs(self, sort: FlowRunSort, limit: int | None = None, **conditions: object) -> list[FlowRun]:
        ours = {"deployment_id": {"any_": [self.deployment]}, "tags": {"all_": [SCHEDULED]}}
        return self.client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(ours | conditions), sort=sort, limit=limit
        )

"""Serve the nightly flow on a schedule, until stopped."""

import asyncio
import os
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, cast
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect import get_client
from prefect.deployments.runner import EntrypointType
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.schedules import Cron, Interval, Schedule
from prefect.settings import PREFECT_API_URL, temporary_settings

from ..pipelines.clock import SECOND, Clock
from ..pipelines.errors import SettingsError
from ..pipelines.ingest import redact
from ..storage.servers import PrefectServer
from ..storage.workspace import Workspace
from ..tasks.config import FROM_ENVIRONMENT, SCHEDULE_SECRET
from ..tasks.step import say
from .backlog import Backlog
from .base import map_text, require_prefect, working_in
from .nightly import run
from .rhythm import Rhythm

THINNING_SECONDS = 5.0


def timetable(cron: str | None, every: str | None, timezone: str) -> Schedule:
    if (cron is None) == (every is None):
        raise SettingsError('Say when to run, with either --cron "0 2 * * *" or --every 6h.')
    seconds = Clock().duration(every) / SECOND if every else 0
    try:
        ZoneInfo(timezone)
        if cron:
            return Cron(cron, timezone=timezone)
        if not 1 <= seconds <= 366 * 86400:
            raise ValueError("--every must lie between a second and a year")
        return Interval(timedelta(seconds=seconds), timezone=timezone)
    except (ValueError, KeyError, OSError) as error:
        raise SettingsError(
            f'Cannot use this schedule: {error}. Write it like --cron "0 2 * * *" --zone Europe/Berlin, or --every 6h.'
        ) from None


def serve_on(when: Schedule, parameters: dict[str, Any], port: int = 0) -> None:
    """Runs go one at a time, each in a process of its own. `parameters` are the flow's, and name the workspace."""
    workspace = Workspace(parameters["workspace"])
    parameters = parameters | {"workspace": str(workspace.path)}
    with ExitStack() as stack:
        server = None
        if PREFECT_API_URL.value():
            require_prefect()
        else:
            server = stack.enter_context(PrefectServer(workspace.prefect, "schedule", port))
        _check_and_establish(parameters)
        if server:
            server.start()
            server.wait()
            stack.enter_context(temporary_settings({PREFECT_API_URL: server.api_url}))
        rhythm = Rhythm.resumed(workspace.path / "schedule.json", when, datetime.now(UTC))
        name = f"{workspace.path.name}-{workspace.manifest()['id'][:8]}"
        name = name.translate(dict.fromkeys(map(ord, "%&<>"), "_"))  # Prefect refuses these in a name
        runner = Runner(name, limit=1)
        deployment = runner.add_flow(
            run,
            name,
            schedule=rhythm.schedule(),
            parameters=map_text(kept_secret, parameters),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        backlog = Backlog(stack.enter_context(get_client(sync_client=True)), cast(UUID, deployment))
        if tick := backlog.catch_up(rhythm):
            say(
                f"Catching up: the run of {tick.astimezone(ZoneInfo(when.timezone or 'UTC')):%F %T %Z} was missed."
            )
        say(f"Waiting for the schedule. Prefect: {server.url if server else PREFECT_API_URL.value()}")
        with suppress(KeyboardInterrupt, TerminationSignal):
            asyncio.run(_serve(runner, backlog))


def _check_and_establish(parameters: dict[str, Any]) -> None:
    """A mistake in the logs or settings shows now, and makes no workspace."""
    from ..tasks import data
    from ..tasks.setup import configure

    with working_in(parameters["workspace"], None, is_attempt=False) as place:
        setup = configure.fn(place, parameters["logs"], parameters["settings"], parameters["config"])
        data.validate.fn(setup, data.ingest.fn(setup))


async def _serve(runner: Runner, backlog: Backlog) -> None:
    thinning = asyncio.create_task(_keep_thin(backlog))
    try:
        await runner.start()
    finally:
        thinning.cancel()


async def _keep_thin(backlog: Backlog) -> None:
    while True:
        await asyncio.sleep(THINNING_SECONDS)
        with suppress(Exception):  # whether the server is gone for good is for the runner to say
            await asyncio.to_thread(backlog.thin)


def kept_secret(text: str) -> str:
    """Prefect stores a deployment's parameters, so a URL with credentials goes by way of the environment."""
    if redact(text) == text:
        return text
    name = f"{SCHEDULE_SECRET}{len(os.environ)}"
    os.environ[name] = text
    return FROM_ENVIRONMENT + name

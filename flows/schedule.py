"""Serve the nightly flow on a schedule, until stopped."""

import os
from contextlib import ExitStack
from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo

from prefect.deployments.runner import EntrypointType
from prefect.schedules import Cron, Interval, Schedule
from prefect.settings import PREFECT_API_URL, temporary_settings

from ..pipelines.clock import SECOND, Clock
from ..pipelines.errors import SettingsError
from ..pipelines.ingest import redact
from ..storage.servers import PrefectServer
from ..tasks import data
from ..tasks.settings import FROM_ENVIRONMENT
from ..tasks.step import rehearse, say
from .base import job_for, map_text, require_prefect
from .nightly import run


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


def serve_on(
    when: Schedule, logs: list[str], workspace: str, settings: dict[str, Any], port: int = 0
) -> None:
    """Runs go one at a time, each in a process of its own. A mistake in the logs or settings shows now."""
    with ExitStack() as stack:
        with job_for(logs, workspace, settings) as job:
            server = None
            if PREFECT_API_URL.value():
                require_prefect()
            else:
                server = stack.enter_context(PrefectServer(job.workspace.prefect, "schedule", port))
            _ = job.settings
            rehearse(job, data.ingest)
            rehearse(job, data.validate)
            job.workspace.establish()
        if server:
            server.start()
            server.wait()
            stack.enter_context(temporary_settings({PREFECT_API_URL: server.api_url}))
        say(f"Waiting for the schedule. Prefect: {server.url if server else PREFECT_API_URL.value()}")
        parameters = {"logs": logs, "workspace": str(job.workspace.path), "settings": settings}
        run.serve(
            f"{job.workspace.path.name}-{job.workspace.manifest()['id'][:8]}",
            schedule=when,
            parameters=map_text(kept_secret, parameters),
            limit=1,
            entrypoint_type=EntrypointType.MODULE_PATH,
            print_starting_message=False,
        )


def kept_secret(text: str) -> str:
    """Prefect stores a deployment's parameters, so a URL with credentials goes by way of the environment."""
    if redact(text) == text:
        return text
    name = f"TIDEGRAPH_SECRET_{len(os.environ)}"
    os.environ[name] = text
    return FROM_ENVIRONMENT + name

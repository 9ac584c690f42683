"""A flow that holds its workspace's lock and, when no Prefect server is configured, brings its own."""

import inspect
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from prefect import Flow, get_client
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, temporary_settings

from ..pipelines.ingest import redact
from ..storage.errors import OperationError
from ..storage.servers import PrefectServer
from ..storage.workspace import Workspace
from ..tasks.job import Job, Logs, listed

RECORDING_SECONDS = 15.0
_open_job: ContextVar[Job | None] = ContextVar("open_job", default=None)


@contextmanager
def job_for(logs: Logs, workspace: Any, settings: Mapping[str, Any] | None) -> Iterator[Job]:
    if job := _open_job.get():
        yield job
        return
    job = Job(Workspace(workspace), logs, settings)
    with job.working():
        token = _open_job.set(job)
        try:
            yield job
        finally:
            _open_job.reset(token)


class WorkspaceFlow(Flow[..., dict[str, Any]]):
    """Its function takes `logs`, `workspace` and `settings`; a caller may also give settings as keywords.

    An embedded server keeps its records in the workspace, which bad input must leave as it was. So `rehearsal`
    does the steps that can refuse the input while that server is still loading.
    """

    def __init__(self, function: Callable[..., dict[str, Any]], rehearsal: Callable[..., None]) -> None:
        # Job checks the parameters itself, with messages that name the fix and hold no credentials.
        name = f"tidegraph-{function.__name__}"
        super().__init__(function, name=name, validate_parameters=False, persist_result=False)
        self.rehearsal = rehearsal

    def __call__(
        self, *arguments: Any, return_state: bool = False, wait_for: Any = None, **keywords: Any
    ) -> Any:
        signature = inspect.signature(self.fn)
        settings = {name: keywords.pop(name) for name in list(keywords) if name not in signature.parameters}
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        given = bound.arguments
        shared: dict[str, Any] = {
            "logs": listed(given.pop("logs")),
            "workspace": str(given.pop("workspace")),
            "settings": {**(given.pop("settings") or {}), **settings},
        }
        call = {**shared, **given, "return_state": return_state, "wait_for": wait_for}
        if FlowRunContext.get():
            return super().__call__(**call)
        if PREFECT_API_URL.value():
            require_prefect()
            return super().__call__(**call)
        with job_for(**shared) as job, PrefectServer(job.workspace.prefect, "run") as server:
            self.rehearsal(job, **given)
            job.workspace.establish()
            server.start()
            with suppress(OperationError):  # the flow tries again, and records the failure
                _ = job.registry  # MLflow opens while Prefect does
            server.wait()
            with temporary_settings({PREFECT_API_URL: server.api_url}):
                try:
                    return super().__call__(**call)
                finally:
                    wait_for_records(job.last_task)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return map_text(redact, super().serialize_parameters(parameters))


def workspace_flow(
    rehearsal: Callable[..., None],
) -> Callable[[Callable[..., dict[str, Any]]], WorkspaceFlow]:
    return lambda function: WorkspaceFlow(function, rehearsal)


def map_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: map_text(change, each) for name, each in value.items()}
    if isinstance(value, list):
        return [map_text(change, each) for each in value]
    return change(value) if isinstance(value, str) else value


def require_prefect() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise OperationError(
                redact(
                    f"Cannot reach the Prefect server at {PREFECT_API_URL.value()} ({error}). "
                    "Start it, or unset PREFECT_API_URL to record runs in the workspace."
                )
            )


def wait_for_records(last_task: UUID | None = None) -> None:
    """Logs and task records are sent, and then stored, in the background. A server that stops now would lose them."""
    APILogWorker.drain_all()
    EventsWorker.drain_all()
    deadline = time.monotonic() + RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while last_task and time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                if (state := client.read_task_run(last_task).state) and state.is_final():
                    return
            time.sleep(0.05)

"""A flow that holds its workspace's lock and, when no Prefect server is configured, brings its own."""

import inspect
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run
from prefect.settings import PREFECT_API_URL, temporary_settings

from ..pipelines.ingest import redact
from ..storage.attempts import recorded_attempt
from ..storage.errors import OperationError
from ..storage.run_names import run_name
from ..storage.servers import PrefectServer
from ..storage.workspace import DEFAULT_WORKSPACE, Workspace
from ..tasks.config import read_config
from ..tasks.step import last_task_run

RECORDING_SECONDS = 15.0
FlowFunction = Callable[..., dict[str, Any]]


@contextmanager
def working_in(workspace: str | None, config: str | None, is_attempt: bool) -> Iterator[Workspace]:
    """Hold the lock of the workspace named, or else of the config file's. `status` shows how an attempt ended."""
    configured = read_config(config).get("workspace") if config and not workspace else None
    place = Workspace(workspace or configured or DEFAULT_WORKSPACE)
    with place.writing(), ExitStack() as stack:
        if not place.exists():
            place.establish()
        if is_attempt:
            stack.enter_context(recorded_attempt(place, flow_run.id))
        yield place


class WorkspaceFlow(Flow[..., dict[str, Any]]):
    """Its function takes `logs`, `workspace`, `settings` and `config`; a caller may also give settings as keywords."""

    def __init__(self, function: FlowFunction, is_attempt: bool) -> None:
        # The steps check the parameters, with messages that name the fix and hold no credentials.
        name = f"tidegraph-{function.__name__}"
        super().__init__(
            function, name=name, flow_run_name=_run_name, validate_parameters=False, persist_result=False
        )
        self.is_attempt = is_attempt

    def __call__(
        self, *arguments: Any, return_state: bool = False, wait_for: Any = None, **keywords: Any
    ) -> Any:
        signature = inspect.signature(self.fn)
        settings = {name: keywords.pop(name) for name in list(keywords) if name not in signature.parameters}
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        given = bound.arguments
        logs = [given["logs"]] if isinstance(given["logs"], str | os.PathLike) else given["logs"] or []
        given |= {name: given[name] and os.fspath(given[name]) for name in ("workspace", "config")}
        given |= {
            "logs": [os.fspath(log) for log in logs],
            "settings": {**(given["settings"] or {}), **settings},
        }
        with working_in(given["workspace"], given["config"], self.is_attempt) as place, _prefect_for(place):
            return super().__call__(**given, return_state=return_state, wait_for=wait_for)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return map_text(redact, super().serialize_parameters(parameters))


def workspace_flow(is_attempt: bool) -> Callable[[FlowFunction], WorkspaceFlow]:
    return lambda function: WorkspaceFlow(function, is_attempt)


def _run_name() -> str:
    """A workspace that only the config file names goes by that file: reading it here would hide its errors."""
    given = flow_run.parameters
    return run_name(Path(given.get("workspace") or given.get("config") or DEFAULT_WORKSPACE))


@contextmanager
def _prefect_for(workspace: Workspace) -> Iterator[None]:
    if PREFECT_API_URL.value() and not FlowRunContext.get():
        require_prefect()
    if PREFECT_API_URL.value() or FlowRunContext.get():
        yield
        return
    with PrefectServer(workspace.prefect, "run") as server:
        server.start()
        _load_meanwhile(workspace)
        server.wait()
        with temporary_settings({PREFECT_API_URL: server.api_url}):
            try:
                yield
            finally:
                wait_for_records()


def _load_meanwhile(workspace: Workspace) -> None:
    """Most of the server's start is imports and a database to open, and so is most of the steps'."""
    from ..storage.tracking import connect, team_uri
    from ..tasks import release  # noqa: F401

    # MLflow would go on using the database of a first run that is refused, and taken away.
    if workspace.events.exists() and not team_uri():
        connect(workspace)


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


def wait_for_records() -> None:
    """Logs and task records are sent, and then stored, in the background. A server that stops now would lose them."""
    APILogWorker.drain_all()
    EventsWorker.drain_all()
    deadline, last_task = time.monotonic() + RECORDING_SECONDS, last_task_run.pop() if last_task_run else None
    with get_client(sync_client=True) as client:
        while last_task and time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                if (state := client.read_task_run(last_task).state) and state.is_final():
                    return
            time.sleep(0.05)

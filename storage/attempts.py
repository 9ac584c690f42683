"""How the last run ended, whether or not it published."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from ..pipelines.errors import TidegraphError
from ..pipelines.ingest import redact
from .entries import now
from .errors import HeldError
from .files import replace_text
from .workspace import Workspace

Outcome = Literal["running", "succeeded", "held", "refused", "failed", "interrupted"]


class Attempt(BaseModel):
    started_at: datetime = Field(default_factory=now)
    finished_at: datetime | None = None
    outcome: Outcome = "running"
    message: str = ""
    flow_run_id: str | None = None  # Prefect's


@contextmanager
def recorded_attempt(workspace: Workspace, flow_run_id: str | None = None) -> Iterator[None]:
    """Call it inside `writing`. Where it is nested, the inner record stands."""
    attempt = Attempt(flow_run_id=flow_run_id)
    save_attempt(workspace, attempt)
    try:
        yield
        attempt.outcome = "succeeded"
    except BaseException as error:
        attempt.outcome = _outcome(error)
        attempt.message = redact(error) if isinstance(error, Exception) else ""
        raise
    finally:
        attempt.finished_at = now()
        if not (saved := _read(workspace)) or saved.started_at <= attempt.started_at:
            save_attempt(workspace, attempt)


def last_attempt(workspace: Workspace) -> Attempt | None:
    """A run that was killed could not say so: it seems to be running, but holds no lock."""
    if (attempt := _read(workspace)) and attempt.outcome == "running" and not workspace.is_locked():
        attempt = _read(workspace)  # it may have ended just now
        if attempt and attempt.outcome == "running":
            attempt.outcome = "interrupted"
    return attempt


def _read(workspace: Workspace) -> Attempt | None:
    with suppress(OSError, ValueError):
        return Attempt.model_validate_json(workspace.attempt_file.read_bytes())
    return None


def save_attempt(workspace: Workspace, attempt: Attempt) -> None:
    with suppress(OSError):  # on a full disk, the run's own error is the one to show
        replace_text(workspace.attempt_file, attempt.model_dump_json())


def _outcome(error: BaseException) -> Outcome:
    if isinstance(error, HeldError):
        return "held"
    if isinstance(error, TidegraphError):
        return "refused"
    return "failed" if isinstance(error, Exception) else "interrupted"

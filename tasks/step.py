"""What makes a function a Prefect task here: retries, no cache, and no credentials in its errors."""

import ctypes
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from traceback import format_exception
from typing import Any, Concatenate, ParamSpec, TypeVar

import pyarrow as pa
from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.exceptions import MissingContextError

from ..pipelines.errors import TidegraphError
from ..pipelines.ingest import redact
from ..storage.errors import OperationError, SilentFeedError
from .job import Job

RETRY_DELAYS = [2.0, 10.0]
P = ParamSpec("P")
R = TypeVar("R")


def step(function: Callable[Concatenate[Job, P], R]) -> "Task[Concatenate[Job, P], R]":
    @wraps(function)
    def guarded(job: Job, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        if context := TaskRunContext.get():
            job.last_task = context.task_run.id
        if function.__name__ in job.rehearsed:
            return job.rehearsed[function.__name__]
        try:
            return function(job, *arguments, **keywords)
        except Exception as error:
            if (account := "".join(format_exception(error))) == redact(account):
                raise
            kind = type(error) if isinstance(error, TidegraphError) else OperationError
            raise kind(redact(str(error))) from None
        finally:
            _return_freed_memory()

    return Task(
        guarded,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_may_pass,
    )


def rehearse(job: Job, step: "Task[..., R]") -> R:
    """Do a step's work before Prefect is up. The task then hands on the result instead of repeating the work."""
    job.rehearsed[step.fn.__name__] = result = step.fn(job)
    return result


def say(text: str) -> None:
    """To the terminal and, inside a flow, to Prefect's log."""
    print(text := redact(text), file=sys.stderr, flush=True)
    with suppress(MissingContextError):
        get_run_logger().info(text)


def _return_freed_memory() -> None:
    """Arrow and glibc each keep what a step has freed, and the next step may need the other's."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _may_pass(task: Any, task_run: Any, state: Any) -> bool:
    return not isinstance(state.data, TidegraphError | SilentFeedError)

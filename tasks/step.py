"""What makes a function a Prefect task here: retries, no cache, and no credentials in its errors."""

import ctypes
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from traceback import format_exception
from typing import Any
from uuid import UUID

import pyarrow as pa
from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.exceptions import MissingContextError

from ..pipelines.errors import TidegraphError, UnreachableError
from ..pipelines.ingest import redact
from ..storage.errors import LastingError, OperationError

RETRY_DELAYS = [2.0, 10.0]
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # as in malloc.h
MOST_KEPT, LARGEST_REUSED = 2**28, 2**25  # bytes
last_task_run: deque[UUID] = deque(maxlen=1)  # an embedded server may stop once it has this one's record


def step[**P, R](function: Callable[P, R]) -> Task[P, R]:
    @wraps(function)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> R:
        if context := TaskRunContext.get():
            last_task_run.append(context.task_run.id)
        _reuse_freed_memory()
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            if (account := "".join(format_exception(error))) == redact(account):
                raise
            kind = (
                type(error)
                if isinstance(error, TidegraphError | OperationError | UnreachableError)
                else OperationError
            )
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


def say(text: str) -> None:
    """To the terminal and, inside a flow, to Prefect's log."""
    print(text := redact(text), file=sys.stderr, flush=True)
    with suppress(MissingContextError):
        get_run_logger().info(text)


def _reuse_freed_memory() -> None:
    """Left alone, glibc returns each training step's tensors to the system, which costs a third of the time."""
    if sys.platform == "linux" and (tune := getattr(ctypes.CDLL(None), "mallopt", None)):
        tune(M_TRIM_THRESHOLD, MOST_KEPT)
        tune(M_MMAP_THRESHOLD, LARGEST_REUSED)


def _return_freed_memory() -> None:
    """Arrow and glibc each keep what a step has freed, and the next step may need the other's."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _may_pass(task: Any, task_run: Any, state: Any) -> bool:
    """What was out of reach has been tried again where it failed."""
    return not isinstance(state.data, TidegraphError | LastingError | UnreachableError)

"""Arrow and NumPy release the GIL, so threads can share the work on a large log."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

_MAX_THREADS = 4  # each holds a block in memory


def in_threads(function: Callable[..., Any], work: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """Results in order, with only a few jobs read ahead."""
    threads = min(pa.cpu_count(), _MAX_THREADS)
    running: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for arguments in work:
            running.append(pool.submit(function, *arguments))
            if len(running) > threads + 1:
                yield running.popleft().result()
        yield from (job.result() for job in running)

"""Timing in a fresh process, and printing tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any


def timed(job: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return job(*arguments, **keywords), time.perf_counter() - started


def isolated(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of a module-level function in a process of its own, and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, job, *arguments).result()


def _with_peak_memory(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    # getrusage would report the parent's peak if that was higher.
    result, status = job(*arguments), Path("/proc/self/status").read_text()
    return result, int(status.split("VmHWM:")[1].split()[0]) / 1024


def in_new_process(code: str, *arguments: object) -> tuple[float, float]:
    """Seconds, imports included, and peak gigabytes."""
    peak = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    output, seconds = timed(
        subprocess.check_output, [sys.executable, "-c", code + peak, *map(str, arguments)], text=True
    )
    return seconds, int(output.split()[-1]) * 1024 / 1e9


def print_table(header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Markdown, a row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()

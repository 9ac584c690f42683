"""Running the real command line, for the benchmarks of the flow."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyarrow.csv import write_csv

from tidegraph.pipelines.example import example_log


def start(workspace: Path, *arguments: object) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "tidegraph", *map(str, arguments), "--workspace", str(workspace)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def call(workspace: Path, *arguments: object) -> dict[str, Any]:
    process = start(workspace, *arguments, "--json")
    printed, said = process.communicate()
    if process.returncode:
        raise RuntimeError(f"tidegraph {arguments[0]} exited with {process.returncode}:\n{said}")
    return json.loads(printed)


@contextmanager
def serving(workspace: Path) -> Iterator[str]:
    """The URL of a scoring server that is ready."""
    with start(workspace, "serve", "--port=0") as server:
        try:
            yield next(line.split()[-1] for line in server.stderr or () if "/invocations" in line)
        finally:
            server.terminate()


def write_example(path: Path, events: int = 8000, rows: slice = slice(None)) -> Path:
    write_csv(example_log(events)[rows], path)
    return path

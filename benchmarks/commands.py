"""Running the real command line, for the benchmarks of the flow."""

import json
import subprocess
import sys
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


def write_example(path: Path, events: int = 8000, rows: slice = slice(None)) -> Path:
    write_csv(example_log(events)[rows], path)
    return path

"""Every model and feature, through each interface, on logs of growing size."""

import json
import shutil
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import isolated, print_table
from tidegraph.pipelines.models import DEFAULT_MODEL, MODELS

from . import in_python, in_shell
from .inputs import AWKWARD, LOGS, Log, write_log

PARTS = ("data", "python", "cli")  # the last makes the table `http` too
RESULTS = Path("build/matrix")

Row = dict[str, float]


def run(data: Path) -> None:
    """What fits in an hour on two cores."""
    measure(data, LOGS, [DEFAULT_MODEL], PARTS)
    measure(data, LOGS[:2], [name for name in MODELS if name != DEFAULT_MODEL], ["python"])
    print_tables()


def measure(data: Path, logs: Collection[str], models: Collection[str], parts: Collection[str]) -> None:
    """Each row is kept in RESULTS, so that a rerun of some rows still prints the whole tables."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in logs if parts else ():
        with TemporaryDirectory() as folder:
            log = write_log(name, data, Path(folder))
            for part, model, row in _rows(log, models, parts, Path(folder, "work")):
                (RESULTS / f"{part}-{model}-{name}.json").write_text(json.dumps(row))
                print(part, model, name, {key: _figure(value) for key, value in row.items()}, file=sys.stderr)


def print_tables() -> None:
    for part in (*PARTS, "http"):
        _print(part)


def _rows(
    log: Log, models: Collection[str], parts: Collection[str], work: Path
) -> Iterator[tuple[str, str, Row]]:
    if "data" in parts:
        yield "data", "", _in_own_process(in_python.data_features, log)
    for model in models:
        if "python" in parts:
            yield (
                "python",
                model,
                _in_own_process(in_python.model_features, log, model, work / f"saved-{model}"),
            )
        if "cli" in parts:
            yield "cli", model, in_shell.commands(log, model, work / model, whole=model == DEFAULT_MODEL)
            if model == DEFAULT_MODEL:
                yield "http", model, in_shell.requests(log, work / model)
        shutil.rmtree(work, ignore_errors=True)


def _in_own_process(*job: object) -> Row:
    row, megabytes = isolated(*job)
    return row | {"Peak GB": megabytes * 2**20 / 1e9}


def _print(part: str) -> None:
    rows = [
        (model, log, json.loads(file.read_text()))
        for model in ("", *MODELS)
        for log in (*LOGS, *AWKWARD)
        if (file := RESULTS / f"{part}-{model}-{log}.json").exists()
    ]
    columns = list(dict.fromkeys(column for *_, row in rows for column in row))
    skipped = part == "data"
    print_table(
        ["Model", "Log", *columns][skipped:],
        (
            [model, log, *(_figure(row[name]) if name in row else "" for name in columns)][skipped:]
            for model, log, row in rows
        ),
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:#.2g}".rstrip(".")

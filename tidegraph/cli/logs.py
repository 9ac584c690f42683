"""Commands about raw logs. They start no server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..pipelines.errors import InputError
from .options import CONFIG, LOG_FLAGS, Logs, Request, with_request
from .output import local_file

if TYPE_CHECKING:
    from ..pipelines.ingest import LogSettings


@with_request(LOG_FLAGS)
def ingest(
    request: Request,
    logs: Logs = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the stored events in the time range of these logs.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take back the last ingest, or every held one.")
    ] = False,
) -> None:
    """Only ingest and validate."""
    from ..tasks.settings import resolved

    if undo and (logs or replace):
        raise InputError("--undo takes back the last ingest. Give it no log, and no --replace.")
    if not undo and not request.logs(logs):
        raise InputError("Name a log to ingest: tidegraph ingest LOG.")
    workspace, settings = request.workspace, _log_settings(request)
    with workspace.writing():
        workspace.establish()
        store = workspace.store
        if undo:
            result = store.undo()
        else:
            names = [resolved(log) for log in request.logs(logs)]
            result = store.commit(store.stage(names, settings, workspace.scratch / "staged", replace))
    request.show(result.counts(), str(result))


@with_request(LOG_FLAGS, as_json=False)
def init(
    request: Request,
    logs: Annotated[list[str], typer.Argument(metavar="LOG", help="Files, folders, globs or URLs.")],
    file: Annotated[str, typer.Option("--output", metavar="FILE", help="Where to write it.")] = str(CONFIG),
) -> None:
    """Write a commented tidegraph.toml for a log."""
    from ..pipelines.ingest import config_text

    if (output := local_file(file)).exists():
        raise InputError(f"{output} exists already. Edit it, or delete it and try again.")
    settings = _log_settings(request)
    if output.resolve().parent != Path.cwd():  # paths in a config file count from that file
        logs = [log if "://" in log else str(Path(log).absolute()) for log in logs]
    text = config_text(logs, settings)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, "utf-8")
    print(f"Wrote {output}. Check it, then: tidegraph run{'' if output == CONFIG else f' --config {output}'}")


def example(
    file: Annotated[str, typer.Argument(help="The CSV file to write.")] = "example.csv",
    events: Annotated[int, typer.Option(min=100, max=100_000_000, help="How many events.")] = 8000,
    seed: Annotated[int, typer.Option(min=0, help="The random seed.")] = 0,
) -> None:
    """Write a synthetic log to try things on."""
    import pyarrow as pa
    from pyarrow.csv import write_csv

    from ..pipelines.example import example_log

    path, sink = local_file(file), pa.BufferOutputStream()
    write_csv(example_log(events, seed), sink)
    text = sink.getvalue().to_pybytes()
    if path.exists() and (path.is_dir() or path.read_bytes() != text):
        raise InputError(f"{path} exists and holds something else. Name another file, or delete it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text)
    print(f"Wrote {events:,} synthetic events to {path}. Next: tidegraph run {path}")


def _log_settings(request: Request) -> "LogSettings":
    """The other settings are a run's business, but a misspelt key must not pass for one of them."""
    from ..pipelines.ingest import LogSettings
    from ..pipelines.models import MODELS
    from ..tasks.settings import own_part, refuse_unknown_keys

    refuse_unknown_keys(request.settings, MODELS)
    return own_part(LogSettings, request.settings)

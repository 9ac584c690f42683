"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import signal
import sys
from typing import NoReturn

import typer

from ..pipelines.errors import TidegraphError
from ..pipelines.process import whole_process
from ..storage.errors import OperationError
from . import answers, logs, runs, servers, status

app = typer.Typer(
    help="From a raw interaction log to next-link recommendations and clusters, every night.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    runs.run,
    logs.ingest,
    runs.compare,
    answers.recommend,
    answers.related,
    answers.audience,
    answers.forecast,
    runs.schedule,
    runs.report,
    servers.serve,
    servers.ui,
    status.status,
    answers.sql,
    runs.promote,
    runs.forget,
    runs.repair,
    logs.init,
    logs.example,
):
    app.command()(command)


@whole_process()
def program() -> None:
    main()


def main() -> None:
    """Exits with 2 for bad input or settings, and with 1 when something else is amiss."""
    # Prefect's log goes to its UI; the terminal gets the commands' own few lines.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="tidegraph")
    except TidegraphError as error:
        _fail(error, 2)
    except Exception as error:
        # A full disk, or a server that went away, surfaces in each library's own kind of error.
        outside = (
            type(error)
            .__module__.lstrip("_")
            .startswith(("mlflow", "prefect", "sqlalchemy", "sqlite3", "duckdb", "httpx", "safetensors"))
        )
        if not outside and not isinstance(error, OperationError | OSError):
            raise
        _fail(error, 1)


def _fail(error: Exception, code: int) -> NoReturn:
    from ..pipelines.ingest import redact

    print(f"Error: {redact(str(error))}", file=sys.stderr)
    sys.exit(code)

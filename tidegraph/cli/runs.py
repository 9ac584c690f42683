"""Commands that train, or change what is served."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..pipelines.errors import InputError
from ..storage.errors import OperationError
from .options import (
    DEVICE_FLAGS,
    LOG_FLAGS,
    RAY_FLAGS,
    RUN_FLAGS,
    TASK_FLAGS,
    Logs,
    Request,
    assignments,
    value_of,
    with_request,
)
from .output import is_url, send, table

if TYPE_CHECKING:
    from ..tasks.copying import Copies

HEADLINES = {"mrr": "MRR", "hits_at_10": "Hits@10", "ndcg_at_10": "NDCG@10"}


@with_request(LOG_FLAGS, TASK_FLAGS, RUN_FLAGS, RAY_FLAGS, is_attempt=True)
def run(
    request: Request,
    logs: Logs = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Publish the new events, though the feed check holds them.")
    ] = False,
) -> None:
    """Ingest, check the feed, train or refresh, cluster, register, report and publish."""
    from .. import flows

    result = flows.run(request.named_logs(logs), **request.flow_parameters, accept=accept)
    scorers = {result["model"]: result["metrics"], **result["baselines"]}
    rows = [[name, *map(metrics.get, HEADLINES)] for name, metrics in scorers.items()]
    lines = {
        "Champion": f"{result['name']} version {result['champion']}",
        "Report": result["report"],
        "Clusters": result["cluster_report"],
        "Tables": result["tables"],
    }
    facts = "\n".join(f"{name:<10}{text}" for name, text in lines.items() if text)
    if scored := result["scored"]:
        dated = "" if scored["run_id"] == result["run_id"] else f", measured on {scored['at'][:10]}"
        facts = f"{table(['', *HEADLINES.values()], rows)}\nScores of {scored['summary']}{dated}.\n\n{facts}"
    request.show(result, f"\n{facts}")


@with_request(LOG_FLAGS, TASK_FLAGS, RAY_FLAGS)
def compare(
    request: Request,
    logs: Logs = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--models", "--model", metavar="NAMES", help="Separated by commas, or repeated.  [default: all]"
        ),
    ] = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Values of a setting to try. Repeatable.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="MEASURE", help="What wins on validation: ndcg_at_10 (the default) or mrr."),
    ] = None,
) -> None:
    """Several models or settings on one split: a leaderboard."""
    from .. import flows

    names = [name.strip() for listed in models or () for name in listed.split(",")]
    values = {
        name: value_of(text) if text.startswith("[") else [value_of(each.strip()) for each in text.split(",")]
        for name, text in assignments(grid or (), "--grid").items()
    }
    result = flows.compare(
        request.named_logs(logs), **request.flow_parameters, models=names, grid=values, by=by
    )
    request.show(
        result,
        f"\n{_leaderboard(result)}\n\nWinner    {result['winner']}, registered as version {result['version']}. "
        f"To serve it: tidegraph promote {result['version']}\nReport    {result['report']}",
    )


def _leaderboard(result: dict[str, Any]) -> str:
    rows = [
        [trial["label"], "failed", *[None] * (len(HEADLINES) + 2)]
        if trial["error"]
        else [
            trial["label"],
            trial["validation"],
            *map(trial["metrics"].get, HEADLINES),
            f"{trial['seconds']:.1f}",
            round(trial["peak_mb"]),
        ]
        for trial in sorted(result["trials"], key=lambda trial: -trial.get("validation", -1))
    ]
    rows += [[name, None, *map(own.get, HEADLINES), None, None] for name, own in result["baselines"].items()]
    return table(["", "Validation", *HEADLINES.values(), "Seconds", "MB"], rows)


@with_request(LOG_FLAGS, TASK_FLAGS, RUN_FLAGS, RAY_FLAGS, as_json=False)
def schedule(
    request: Request,
    logs: Logs = None,
    cron: Annotated[str | None, typer.Option(metavar="WHEN", help='Such as "0 2 * * *".')] = None,
    every: Annotated[str | None, typer.Option(metavar="LENGTH", help="Such as 6h or 1d.")] = None,
    zone: Annotated[str, typer.Option(metavar="NAME", help="The time zone of --cron.")] = "UTC",
    port: Annotated[
        int, typer.Option(help="Of the local Prefect server.  [default: any]", show_default=False)
    ] = 0,
) -> None:
    """Run on a schedule, until stopped."""
    from ..flows.schedule import serve_on, timetable

    serve_on(
        timetable(cron, every, zone), {"logs": request.named_logs(logs), **request.flow_parameters}, port
    )


@with_request()
def report(
    request: Request,
    run: Annotated[str | None, typer.Argument(help="An MLflow run id.  [default: the last run]")] = None,
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="A folder or a URL for the pages.")
    ] = None,
) -> None:
    """Rebuild the reports from a run's MLflow artifacts alone."""
    from ..storage.releases import require_release
    from ..storage.reports import render_reports
    from ..storage.tracking import connect

    workspace = request.workspace
    if run is None:
        release = require_release(workspace)
        run = (release.last_run or release.latest).run_id
    if not run.isalnum():
        raise InputError(f"{run!r} is not a run id. `tidegraph sql 'FROM runs'` lists them.")
    if output and is_url(output):
        with TemporaryDirectory(prefix="tidegraph-") as scratch:
            made = render_reports(connect(workspace), run, Path(scratch))
            pages = [send(page, f"{output.rstrip('/')}/{page.name}") for page in made]
    else:
        folder = Path(output or (workspace.reports / run if workspace.exists() else f"report-{run}"))
        pages = [str(page.absolute()) for page in render_reports(connect(workspace), run, folder)]
    if not pages:
        raise InputError(
            f"The run {run} has no report: it did not finish one, or its artifacts have been deleted."
        )
    request.show({"run_id": run, "report": pages[0], "pages": pages}, "\n".join(pages))


@with_request(DEVICE_FLAGS, RAY_FLAGS)
def promote(
    request: Request,
    version: int,
    pin: Annotated[bool, typer.Option("--pin", help="Keep these weights until the next promote.")] = False,
) -> None:
    """Make a version the champion, or roll back to it."""
    from ..tasks import promotion

    entry = promotion.promote(
        request.workspace, version, pin, request.machine, request.flow_parameters["config"]
    )
    fresh = f" Its weights are served as version {entry.champion}, with today's events and block list."
    request.show(
        entry.model_dump(mode="json", include={"champion", "weights_of", "pinned", "model", "run_id"}),
        entry.reason + fresh * (entry.champion != version),
    )
    _updated_copies(request).require()


@with_request(DEVICE_FLAGS, RAY_FLAGS)
def forget(
    request: Request,
    node: Annotated[str, typer.Argument(metavar="ID")],
    side: Annotated[str | None, typer.Option(help="In a bipartite log: source or target.")] = None,
    delete_versions: Annotated[
        bool,
        typer.Option("--delete-versions", help="Also delete the older versions that hold it."),
    ] = False,
    unseen: Annotated[bool, typer.Option("--unseen", help="Keep out an id that has not come yet.")] = False,
) -> None:
    """Erase a node, and keep it out of later ingests."""
    from ..tasks import erasure

    result = erasure.forget(request.workspace, node, side, delete_versions, request.machine, unseen)
    copies = _updated_copies(request)
    lines = [
        f"Erased the {result.side} {node!r}: {result.events:,} events and {result.rejected:,} rejected rows."
    ]
    if result.champion:
        lines.append(
            f"The champion, version {result.champion}, the published tables and the reports are without it."
        )
    if older := ", ".join(str(number) for number in result.older_versions if number not in result.undeleted):
        lines.append(
            f"Deleted the older versions that held it: {older}."
            if delete_versions
            else f"These older versions still hold it: {older}. Repeat with --delete-versions to delete them."
        )
    if copies.current:
        lines.append(f"So are the copies in {', '.join(copies.current)}." if result.champion else "")
    if copies.abandoned:
        lines.append(
            f"These earlier copies are no longer in publish_to, and may hold it: {', '.join(copies.abandoned)}."
        )
    places = {"copies": copies.current, "abandoned_copies": copies.abandoned}
    request.show(asdict(result) | places, "\n".join(filter(None, lines)))
    copies.require()
    if result.undeleted:
        causes = " ".join(f"Version {number}: {cause}" for number, cause in result.undeleted.items())
        raise OperationError(f"Some versions still hold the id. {causes}")


@with_request(DEVICE_FLAGS, RAY_FLAGS)
def repair(request: Request) -> None:
    """Mend a damaged workspace from its copies and the registry."""
    from ..tasks.repair import repair

    done = repair(request.workspace, request.machine)
    request.show({"repairs": done}, "\n".join(done) or "Nothing is damaged.")
    _updated_copies(request).require()


def _updated_copies(request: Request) -> "Copies":
    from ..tasks.copying import update_copies
    from ..tasks.destinations import listed

    with request.workspace.writing():
        return update_copies(request.workspace, listed(request.settings.get("publish_to")))

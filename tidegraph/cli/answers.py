"""Commands that only read the workspace."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..pipelines.errors import InputError
from .device import Device, chosen_device
from .options import RAY_FLAGS, Request, with_request
from .output import Exact, Output, check_output, show_rows

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

    from ..storage.releases import Release

UNKNOWN_IDS_NAMED = 20


@with_request(RAY_FLAGS)
def recommend(
    request: Request,
    sources: Annotated[
        list[str] | None, typer.Option("--for", metavar="ID", help="A source. Repeatable; by default all.")
    ] = None,
    k: Annotated[
        int | None, typer.Option("-k", min=1, help="How many targets each.  [default: as published]")
    ] = None,
    output: Output = None,
    exact: Exact = False,
    device: Device = None,
) -> None:
    """The champion's top k for some sources, or all."""
    from ..pipelines.duck import connect
    from ..pipelines.ids import as_ids
    from ..storage.releases import require_release

    check_output(output)
    device = device and chosen_device(request, device)  # the config file's waits until the model is needed
    release = require_release(request.workspace)
    sources, k = list(dict.fromkeys(as_ids(sources or ()))), k or release.top_k
    with connect() as connection:
        rows = _from_table(connection, release, sources, k)
        if rows is None:
            rows = connection.from_arrow(_from_model(request, release, sources, k, device))
        show_rows(rows, "recommendations", output, request.json, exact)


def _from_table(
    connection: "DuckDBPyConnection", release: "Release", sources: list[str], k: int
) -> "DuckDBPyRelation | None":
    """The published lists, if they hold the whole answer. Loading the model takes seconds."""
    from ..storage.tables import attach
    from ..stored_ids import stored_in

    if k > release.top_k:
        return None
    attach(connection, release.folder)
    columns = "rank, target, score, reason, true AS known"
    if not sources:
        return connection.sql(
            f"SELECT source, {columns} FROM recommendations WHERE rank <= $k", params={"k": k}
        )
    stored = stored_in(connection, "recommendations", "source", sources)
    if None in stored:
        return None
    return connection.sql(
        f"""SELECT asked AS source, {columns}
            FROM (SELECT unnest($asked) AS asked, unnest($stored) AS source) JOIN recommendations USING (source)
            WHERE rank <= $k ORDER BY list_position($asked, asked), rank""",
        params={"k": k, "asked": sources, "stored": stored},
    )


def _from_model(
    request: Request, release: "Release", sources: list[str], k: int, device: str | None
) -> "pa.Table":
    from ..storage.pyfunc import Package

    device = chosen_device(request, device)
    if not sources:
        from ..tasks.publishing import recommend_again

        return recommend_again(release, k, request.ray_address, device)
    model = Package(release.package, device).recommender
    if unknown := [name for name, known in zip(sources, model.knows(sources), strict=True) if not known]:
        named, more = ", ".join(map(repr, unknown[:UNKNOWN_IDS_NAMED])), len(unknown[UNKNOWN_IDS_NAMED:])
        print(
            f"Unknown to the champion: {named}{f' and {more:,} more' if more else ''}. "
            "A source without events gets the list for newcomers.",
            file=sys.stderr,
        )
    return model.recommend(sources, k, reasons=True)


@with_request()
def sql(request: Request, query: str, output: Output = None, exact: Exact = False) -> None:
    """Query the events and the published tables.

    The views are events, rejected, recommendations, clusters, embeddings, metrics and runs.
    """
    import duckdb

    check_output(output)
    with request.workspace.require().connect() as connection:
        try:
            rows = connection.sql(query)
            if rows is not None:
                show_rows(rows, "rows", output, request.json, exact)
        except duckdb.Error as error:
            raise InputError(f"The query failed. {error}") from None


@with_request()
def status(request: Request) -> None:
    """The champion, the last run and the age of the data."""
    from ..pipelines.clock import SECOND, Clock
    from ..storage.releases import current_release

    workspace = request.workspace.require()
    store, release, wall = workspace.store, current_release(workspace), Clock()
    facts: dict[str, Any] = {"workspace": str(workspace.path), "events": 0, "nodes": 0, "champion": None}
    lines = {"Workspace": str(workspace.path), "Events": "none", "Champion": "none yet"}
    if store.exists() and (newest := store.newest()) is not None:
        totals, clock, age = store.totals(), store.clock(), workspace.silence()
        facts |= {"events": totals.events, "nodes": totals.nodes, "newest_event": clock.written(newest)}
        facts["age_seconds"] = age / SECOND
        lines["Events"] = f"{totals.events:,} among {totals.nodes:,} nodes"
        lines["Newest event"] = (
            f"{facts['newest_event']}, {'' if clock.calendar else 'ingested '}{wall.spoken(max(age, 0))} ago"
        )
    if release:
        last = release.latest
        facts |= last.model_dump(
            mode="json", include={"champion", "weights_of", "pinned", "published_at", "reason", "run_id"}
        )
        monitoring = (release.last_run or last).scores.get("monitor", {})
        facts |= {"name": release.name, "model": last.champion_model, "challenger": release.challenger}
        facts |= {"events_observed": last.events, "monitoring": monitoring}
        lines["Champion"] = (
            f"{release.name} version {last.champion}: {last.champion_model}, with the weights of version "
            f"{last.weights_of}{', pinned' * last.pinned}"
        )
        lines["Challenger"] = f"version {release.challenger}" if release.challenger else "none"
        lines["Published"] = (
            f"{last.published_at:%Y-%m-%d %H:%M} UTC, from {last.events:,} events. {last.reason}"
        )
        if monitoring:
            lines["Monitoring"] = ", ".join(
                f"{name} {round(value, 3):g}" for name, value in monitoring.items()
            )
    request.show(facts, "\n".join(f"{name:<14}{text}" for name, text in lines.items()))

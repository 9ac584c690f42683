"""Commands that only read the workspace."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..pipelines.errors import InputError
from .options import RAY_FLAGS, Request, with_request
from .output import Exact, Output, check_output, show_rows

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

    from ..storage.releases import Release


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
) -> None:
    """The champion's top k for some sources, or all."""
    from ..pipelines.duck import connect
    from ..storage.releases import require_release

    check_output(output)
    release = require_release(request.workspace)
    with connect() as connection:
        rows = _recommendations(
            request, connection, release, sources and list(dict.fromkeys(sources)), k or release.top_k
        )
        show_rows(rows, "recommendations", output, request.json, exact)


def _recommendations(
    request: Request, connection: "DuckDBPyConnection", release: "Release", sources: list[str] | None, k: int
) -> "DuckDBPyRelation":
    """From the published table where it has the answer, because loading the model takes seconds."""
    from ..storage.tables import attach

    attach(connection, release.folder)
    published = "SELECT source, rank, target, score, reason FROM recommendations WHERE rank <= $k"
    if k <= release.top_k and not sources:
        return connection.sql(published, params={"k": k})
    if k <= release.top_k and sources:
        wanted = f"{published} AND source IN $ids ORDER BY list_position($ids, source), rank"
        found = connection.sql(wanted, params={"k": k, "ids": sources}).to_arrow_table()
        if len(found["source"].unique()) == len(sources):
            return connection.from_arrow(found)
    from ..storage.pyfunc import Package

    if sources:
        return connection.from_arrow(Package(release.package).recommender.recommend(sources, k, reasons=True))
    from ..tasks.publishing import recommend_again

    return connection.from_arrow(recommend_again(release, k, request.ray_address))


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

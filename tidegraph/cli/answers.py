"""Commands that only read the workspace."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..pipelines.errors import InputError
from .options import DEVICE_FLAGS, RAY_FLAGS, Request, with_request
from .output import Exact, Output, check_output, show_rows

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

    from ..storage.releases import Release

UNKNOWN_IDS_NAMED = 20


@with_request(DEVICE_FLAGS, RAY_FLAGS)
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
    from ..pipelines.ids import as_ids
    from ..storage.releases import require_release

    check_output(output)
    if "device" in request.flags:  # the config file's waits until the model is needed
        _ = request.machine
    release = require_release(request.workspace)
    sources, k = list(dict.fromkeys(as_ids(sources or ()))), k or release.top_k
    with connect() as connection:
        rows = _from_table(connection, release, sources, k)
        if rows is None:
            rows = connection.from_arrow(_from_model(request, release, sources, k))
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


def _from_model(request: Request, release: "Release", sources: list[str], k: int) -> "pa.Table":
    from ..storage.pyfunc import Package

    if not sources:
        from ..tasks.publishing import recommend_again

        return recommend_again(release, k, request.machine)
    model = Package(release.package, request.machine.device).recommender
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

"""Commands that only read the workspace."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..pipelines.errors import InputError
from .champion import Champion
from .options import DEVICE_FLAGS, RAY_FLAGS, Request, with_request
from .output import Exact, Output, check_output, show_rows

Ids = list[str] | None
Sources = Annotated[Ids, typer.Option("--for", metavar="ID", help="A source. Repeatable; by default all.")]
K = Annotated[int | None, typer.Option("-k", min=1, help="How many targets each.  [default: as published]")]
Seen = Annotated[
    str | None, typer.Option(metavar="any|only|never", help="Whether the pair may, or must, have met before.")
]
NotWithin = Annotated[
    str | None, typer.Option(metavar="LENGTH", help="No pair that met this lately, as in 2d.")
]
Among = Annotated[Ids, typer.Option(metavar="ID", help="List only these. Repeatable.")]
IdFiles = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="The same, with one id a line.")]
Exclude = Annotated[Ids, typer.Option(metavar="ID", help="List none of these. Repeatable.")]
Conditions = Annotated[
    list[str] | None,
    typer.Option("--targets", metavar="SQL", help="A condition on the node table. Repeatable."),
]


@with_request(DEVICE_FLAGS, RAY_FLAGS)
def recommend(
    request: Request,
    sources: Sources = None,
    k: K = None,
    name: Annotated[
        str | None, typer.Option("--list", metavar="NAME", help="One of the named lists.")
    ] = None,
    basket: Annotated[
        Ids, typer.Option(metavar="ID", help="A target that was just picked. Repeatable.")
    ] = None,
    seen: Seen = None,
    not_within: NotWithin = None,
    among: Among = None,
    among_file: IdFiles = None,
    exclude: Exclude = None,
    exclude_file: IdFiles = None,
    conditions: Conditions = None,
    output: Output = None,
    exact: Exact = False,
) -> None:
    """The champion's top k for some sources, for all, or for a basket."""
    filters = _id_filters(among, among_file, exclude, exclude_file)
    filters |= _given(seen=seen, not_within=not_within, targets=_all_of(conditions))
    with Champion(request, output) as champion:
        rows = champion.recommend(sources, k, name, basket, filters)
        show_rows(rows, "recommendations", output, request.json, exact)


@with_request(DEVICE_FLAGS)
def related(
    request: Request,
    targets: Annotated[Ids, typer.Argument(metavar="ID", help="Targets; by default all.")] = None,
    k: K = None,
    among: Among = None,
    among_file: IdFiles = None,
    exclude: Exclude = None,
    exclude_file: IdFiles = None,
    conditions: Conditions = None,
    output: Output = None,
    exact: Exact = False,
) -> None:
    """What goes with a target."""
    filters = _id_filters(among, among_file, exclude, exclude_file) | _given(condition=_all_of(conditions))
    with Champion(request, output) as champion:
        show_rows(champion.related(targets, k, filters), "related", output, request.json, exact)


@with_request(DEVICE_FLAGS)
def audience(
    request: Request,
    targets: Annotated[list[str], typer.Argument(metavar="ID", help="Targets.")],
    k: Annotated[int, typer.Option("-k", min=1, help="How many sources each.")] = 100,
    seen: Seen = None,
    not_within: NotWithin = None,
    among: Among = None,
    among_file: IdFiles = None,
    exclude: Exclude = None,
    exclude_file: IdFiles = None,
    output: Output = None,
    exact: Exact = False,
) -> None:
    """The sources likeliest to pick a target within the horizon."""
    filters = _id_filters(among, among_file, exclude, exclude_file) | _given(seen=seen, not_within=not_within)
    with Champion(request, output) as champion:
        show_rows(champion.audience(targets, k, filters), "audience", output, request.json, exact)


@with_request(DEVICE_FLAGS)
def forecast(request: Request, sources: Sources = None, output: Output = None, exact: Exact = False) -> None:
    """Who will act within the horizon, how often, and for what value."""
    with Champion(request, output) as champion:
        show_rows(champion.forecast(sources), "forecasts", output, request.json, exact)


@with_request()
def sql(request: Request, query: str, output: Output = None, exact: Exact = False) -> None:
    """Query the events and the published tables.

    The views are events, rejected, nodes, recommendations, lists, related, forecasts, clusters,
    embeddings, metrics and runs.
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


def _given(**filters: Any) -> dict[str, Any]:
    return {name: value for name, value in filters.items() if value is not None}


def _all_of(conditions: list[str] | None) -> str | None:
    if not conditions or len(conditions) == 1:
        return conditions[0] if conditions else None
    return " AND ".join(f"({condition})" for condition in conditions)


def _id_filters(
    among: Ids, among_files: list[Path] | None, exclude: Ids, exclude_files: list[Path] | None
) -> dict[str, Any]:
    def joined(ids: Ids, files: list[Path] | None) -> Ids:
        if not files:
            return ids or None
        from ..pipelines.recommending.id_lists import read_ids

        return [*(ids or ()), *(name for file in files for name in read_ids(file))]

    return _given(among=joined(among, among_files), exclude=joined(exclude, exclude_files))

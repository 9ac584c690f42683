"""Count the nodes without reading old events: each ingest lists the ones it brought."""

from collections.abc import Sequence

import duckdb

from ...pipelines.duck import connect, literal, parquet_files
from ...pipelines.ingest.parts import Part, Shelf
from .manifest import State

_MAX_LISTS = 16
_ONE_SIDE = (
    "SELECT node, 'node' AS side FROM (SELECT DISTINCT unnest([source, target]) AS node FROM {events})"
)
_TWO_SIDES = """
    SELECT source AS node, 'source' AS side FROM {events} GROUP BY source
    UNION ALL SELECT target, 'target' FROM {events} GROUP BY target
"""


def sides(state: State) -> dict[str, str]:
    """The side that sources are on, and the side that targets are on."""
    bipartite = state.mapping is not None and state.mapping.settings.graph == "bipartite"
    return {role: role if bipartite else "node" for role in ("source", "target")}


def recounted(state: State, shelf: Shelf) -> State:
    return counted(state.model_copy(update={"node_lists": [], "nodes": 0}), state.parts, shelf)[0]


def counted(state: State, added: Sequence[Part], shelf: Shelf) -> tuple[State, float | None]:
    """The state with the nodes of `added`, and the share of them that are new."""
    if not added:
        return state, None
    query = _ONE_SIDE if sides(state)["source"] == "node" else _TWO_SIDES
    events, lists = parquet_files(shelf.path(part.name) for part in added), state.node_lists
    known = parquet_files(map(shelf.path, lists))
    with connect(spill=shelf.folders[0]) as connection:
        new = met = _count(connection, f"CREATE TABLE met AS {query.format(events=events)}")
        if lists:
            new -= _count(
                connection,
                f"DELETE FROM met USING {known} old WHERE met.node = old.node AND met.side = old.side",
            )
        if new:
            if len(lists) >= _MAX_LISTS:
                connection.execute(f"INSERT INTO met FROM {known}")
                lists = []
            path = shelf.new_path()
            connection.execute(f"COPY met TO {literal(path)}")
            lists = [*lists, path.name]
    return state.model_copy(update={"node_lists": lists, "nodes": state.nodes + new}), new / met


def _count(connection: duckdb.DuckDBPyConnection, statement: str) -> int:
    """The rows that a statement wrote or deleted."""
    return connection.execute(statement).fetchall()[0][0]

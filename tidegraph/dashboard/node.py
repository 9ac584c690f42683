"""Everything the workspace knows about one node. In a bipartite log, source 1 and target 1 are two nodes."""

from collections.abc import Mapping
from typing import Any

from duckdb import DuckDBPyConnection

from ..pipelines.duck import name as identifier
from ..pipelines.reports import charts
from ..stored_ids import stored_in
from .rows import Row, page_of, rows

CURVE_POINTS, OWN_COLUMNS = 200, 6
OTHER_ROLE = {"source": "target", "target": "source"}


def nodes_called(db: DuckDBPyConnection, given: str, sides: list[str]) -> list[Row]:
    """The rows of `nodes` that an id means, one a side at most. An exact spelling beats all others."""
    for exact in dict.fromkeys([given, given.strip()]):
        if found := rows(
            db, "FROM nodes WHERE node = $id AND side IN $sides ORDER BY side", id=exact, sides=sides
        ):
            return found
    return [
        row
        for side in sides
        for stored in stored_in(db, f"(FROM nodes WHERE side = '{side}')", "node", [given.strip()])
        for row in rows(db, "FROM nodes WHERE node = $id AND side = $side", id=stored, side=side)
    ]


def look_up(db: DuckDBPyConnection, node: Row, graph: str, pages: Mapping[str, str]) -> dict[str, Any]:
    """`pages` says which page of each history to show, as `source_page` and `target_page`."""
    name, side = node["node"], node["side"]
    as_source, as_target = (name if side in (role, "node") else None for role in OTHER_ROLE)
    _create_acts(db, graph)
    roles = [role for role in OTHER_ROLE if side in (role, "node")][: 1 if graph == "undirected" else 2]
    return {
        "columns": {key: value for key, value in list(node.items())[3:] if value is not None},
        "histories": [
            found for role in roles if (found := _history(db, node, role, pages.get(f"{role}_page", "")))
        ],
        "recommendations": rows(db, "FROM recommendations WHERE source = $id ORDER BY rank", id=as_source),
        "lists": rows(db, "FROM lists WHERE source = $id ORDER BY list, rank", id=as_source),
        "forecasts": rows(db, "FROM forecasts WHERE source = $id", id=as_source),
        "related": _related(db, as_target),
        "memberships": rows(db, "FROM clusters WHERE node = $id AND side = $side", id=name, side=side),
    }


def _create_acts(db: DuckDBPyConnection, graph: str) -> None:
    """The events with the columns that a page has room for. An undirected one is there both ways round."""
    own = [column for column in db.table("events").columns if column not in ("source", "target", "time")]
    shown = ", ".join(map(identifier, ["time", *own[:OWN_COLUMNS]]))
    turned = f"UNION ALL SELECT target, source, {shown} FROM events WHERE source <> target"
    db.execute(
        f"CREATE TEMP VIEW acts AS SELECT source, target, {shown} FROM events {turned * (graph == 'undirected')}"
    )


def _related(db: DuckDBPyConnection, target: str | None) -> list[Row]:
    """`share` is of this target's sources: how many of them have an event with the related one too."""
    if not (related := rows(db, "FROM related WHERE target = $id ORDER BY rank", id=target)):
        return []
    query = """SELECT target, count(DISTINCT source) AS sources FROM acts
               WHERE target IN $ids AND source IN (SELECT source FROM acts WHERE target = $id) GROUP BY target"""
    counts = rows(db, query, id=target, ids=[target, *(row["related"] for row in related)])
    sources = {row["target"]: row["sources"] for row in counts}
    return [
        row | {"share": sources.get(row["related"], 0) / sources[target] if target in sources else None}
        for row in related
    ]


def _history(db: DuckDBPyConnection, node: Row, role: str, asked: str) -> Row | None:
    other = OTHER_ROLE[role]
    db.execute(f"CREATE OR REPLACE TEMP TABLE own AS FROM acts WHERE {role} = $id", {"id": node["node"]})
    totals = f"count(*) AS events, count(DISTINCT {other}) AS partners, min(time) AS first, max(time) AS last"
    [history] = rows(db, f"SELECT {totals} FROM own")
    if not history["events"]:
        return None
    columns = db.table("own").columns[3:]
    page = page_of(db, "FROM own", ", ".join(["time DESC", other, *map(identifier, columns)]), asked)
    named = rows(
        db,
        "SELECT node, name FROM nodes WHERE name IS NOT NULL AND node IN $ids AND side IN ($other, 'node')",
        ids=[event[other] for event in page.rows],
        other=other,
    )
    return history | {
        "role": role,
        "other": other,
        "page": page,
        "names": {row["node"]: row["name"] for row in named},
        "columns": [column for column in columns if any(event[column] is not None for event in page.rows)],
        "figure": _curve(db),
    }


def _curve(db: DuckDBPyConnection) -> charts.Figure:
    curve = rows(
        db,
        """SELECT max(time) AS time, sum(count(*)) OVER (ORDER BY part)::BIGINT AS events
           FROM (SELECT time, ntile($points) OVER (ORDER BY time) AS part FROM own) GROUP BY part ORDER BY part""",
        points=CURVE_POINTS,
    )
    events = {at["time"]: at["events"] for at in curve}
    figure = charts.lines({"Events": (list(events), list(events.values()))}, y_format=",")
    figure["data"][0]["line"]["shape"] = "hv"
    return charts.from_zero(figure)

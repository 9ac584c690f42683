"""Everything the workspace knows about one id.

Its roles as a source and as a target are kept apart, because in a bipartite log they are different nodes.
"""

from typing import Any

from duckdb import DuckDBPyConnection

from ..pipelines.duck import name as identifier
from ..pipelines.reports import charts
from ..stored_ids import stored_in
from .rows import Row, rows

LATEST_EVENTS, CURVE_POINTS, OWN_COLUMNS = 20, 200, 6
OTHER_ROLE = {"source": "target", "target": "source"}


def stored_id(db: DuckDBPyConnection, given: str) -> str:
    """The id as the events spell it, in either role. A page is about one id, so the exact one wins."""
    name = given.strip()
    if not name:
        return ""
    for exact in dict.fromkeys([given, name]):
        if rows(db, "SELECT 1 FROM events WHERE source = $name OR target = $name LIMIT 1", name=exact):
            return exact
    return next((found for role in OTHER_ROLE if (found := stored_in(db, "events", role, [name])[0])), name)


def look_up(db: DuckDBPyConnection, name: str) -> dict[str, Any]:
    own = [column for column in db.table("events").columns if column not in ("source", "target", "time")]
    shown = ["source", "target", "time", *own[:OWN_COLUMNS]]
    db.execute(
        f"CREATE TEMP TABLE touching AS SELECT {', '.join(map(identifier, shown))} FROM events "
        "WHERE source = $name OR target = $name",
        {"name": name},
    )
    found = {
        "roles": [found for role in OTHER_ROLE if (found := _history(db, name, role))],
        "recommendations": rows(db, "FROM recommendations WHERE source = $name ORDER BY rank", name=name),
        "lists": rows(db, "FROM lists WHERE source = $name ORDER BY list, rank", name=name),
        "related": rows(db, "FROM related WHERE target = $name ORDER BY rank", name=name),
        "forecasts": rows(db, "FROM forecasts WHERE source = $name", name=name),
        "clusters": _clusters(db, name),
    }
    shown = [name, *(event[history["other"]] for history in found["roles"] for event in history["latest"])]
    return found | {"names": _names(db, shown)}


def _names(db: DuckDBPyConnection, ids: list[str]) -> dict[tuple[str, str], str]:
    """By id and role."""
    named = rows(db, "SELECT node, side, name FROM nodes WHERE name IS NOT NULL AND node IN $ids", ids=ids)
    return {
        (row["node"], role): row["name"]
        for row in named
        for role in OTHER_ROLE
        if row["side"] in (role, "node")
    }


def _history(db: DuckDBPyConnection, name: str, role: str) -> Row | None:
    other, events = OTHER_ROLE[role], f"FROM touching WHERE {role} = $name"
    totals = f"count(*) AS events, count(DISTINCT {other}) AS partners, min(time) AS first, max(time) AS last"
    [history] = rows(db, f"SELECT {totals} {events}", name=name)
    if not history["events"]:
        return None
    latest = rows(db, f"{events} ORDER BY time DESC, {other} LIMIT $most", name=name, most=LATEST_EVENTS)
    filled = [column for column in list(latest[0])[3:] if any(event[column] is not None for event in latest)]
    curve = rows(
        db,
        f"""SELECT max(time) AS time, sum(count(*)) OVER (ORDER BY part)::BIGINT AS events
            FROM (SELECT time, ntile($points) OVER (ORDER BY time) AS part {events}) GROUP BY part ORDER BY part""",
        name=name,
        points=CURVE_POINTS,
    )
    figure = charts.lines(
        {"Events": ([at["time"] for at in curve], [at["events"] for at in curve])}, y_format=","
    )
    figure["data"][0]["line"]["shape"] = "hv"
    return history | {
        "role": role,
        "other": other,
        "latest": latest,
        "columns": filled,
        "figure": charts.from_zero(figure),
    }


def _clusters(db: DuckDBPyConnection, name: str) -> list[Row]:
    return rows(
        db,
        """SELECT side, cluster, confidence, members FROM clusters
           JOIN (SELECT cluster, count(*) AS members FROM clusters GROUP BY cluster) USING (cluster)
           WHERE node = $name ORDER BY side""",
        name=name,
    )

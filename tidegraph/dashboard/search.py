"""Finding nodes by a part of their name or id."""

from duckdb import DuckDBPyConnection

from .rows import Page, page_of

MOST_WORDS = 10


def search(db: DuckDBPyConnection, text: str, page: str) -> Page:
    """Each word must occur, whatever its case and accents. Whole matches come first, and then the busiest nodes."""
    words = {f"word{number}": word for number, word in enumerate(text.split()[:MOST_WORDS])}
    conditions = [
        f"contains({_folded('concat_ws(chr(32), node, name)')}, {_folded(f'${key}')})" for key in words
    ]
    query = f"""
        WITH found AS MATERIALIZED (SELECT node, side, name FROM nodes WHERE {" AND ".join(conditions)}),
        ends AS (SELECT source AS node, 'source' AS role FROM events
                 UNION ALL SELECT target, 'target' FROM events),
        counts AS (SELECT node, role, count(*) AS events FROM ends SEMI JOIN found USING (node) GROUP BY ALL)
        SELECT node, side, name, coalesce(sum(events) FILTER (side IN (role, 'node')), 0)::BIGINT AS events,
               {_folded("$text")} IN ({_folded("node")}, {_folded("coalesce(name, node)")}) AS is_whole
        FROM found LEFT JOIN counts USING (node) GROUP BY node, side, name"""
    db.execute(f"CREATE TEMP TABLE matches AS {query}", words | {"text": text.strip()})
    return page_of(db, "FROM matches", "is_whole DESC, events DESC, node, side", page)


def _folded(value: str) -> str:
    return f"lower(strip_accents({value}))"

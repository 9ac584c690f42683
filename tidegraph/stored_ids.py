"""Ids that a user gives, looked up in a DuckDB view."""

from duckdb import DuckDBPyConnection

from .pipelines.ids import StoredIds


def stored_in(db: DuckDBPyConnection, view: str, column: str, given: list[str]) -> list[str | None]:
    """Each id as the column spells it, or None. All the column's ids are read only if one is spelled otherwise."""
    distinct = f"SELECT DISTINCT {column} FROM {view}"
    ids = {
        name for (name,) in db.execute(f"{distinct} WHERE {column} IN $given", {"given": given}).fetchall()
    }
    if not ids.issuperset(given):
        ids = {name for (name,) in db.execute(distinct).fetchall()}
    return [name if name in ids else None for name in StoredIds(ids).match(given)]

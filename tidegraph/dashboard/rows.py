"""Query results as plain values."""

from typing import Any

from duckdb import DuckDBPyConnection

Row = dict[str, Any]


def rows(db: DuckDBPyConnection, query: str, **parameters: Any) -> list[Row]:
    return db.sql(query, params=parameters).to_arrow_table().to_pylist()

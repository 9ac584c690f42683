"""DuckDB as this package uses it: in memory, in UTC, and never fetching an extension."""

import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def name(text: str) -> str:
    """Any text as an SQL identifier."""
    return '"' + text.replace('"', '""') + '"'


def literal(text: object) -> str:
    """Any text or path as an SQL string, for the places that take no parameter."""
    return "'" + str(text).replace("'", "''") + "'"

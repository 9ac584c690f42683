"""DuckDB as this package uses it: in memory, in UTC, and never fetching an extension."""

import glob
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import duckdb

DEFAULTS = "SET TimeZone = 'UTC'; SET enable_progress_bar = false"


def connect(spill: Path | None = None, more_bytes: int = 0) -> duckdb.DuckDBPyConnection:
    """With a folder to `spill` to, queries stay within a gigabyte of memory, plus `more_bytes`."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute(DEFAULTS)
    if spill:
        connection.execute(
            f"SET memory_limit = '{10**9 + more_bytes}B'; SET temp_directory = {literal(spill / 'spill')}"
        )
    return connection


def connect_shared() -> duckdb.DuckDBPyConnection:
    """A connection to a database that the process shares, since a new one takes longer than a small log's queries.

    Whatever it creates must be TEMP, and it must change no global setting.
    """
    return _shared(os.getpid()).cursor().execute(DEFAULTS)


@cache
def _shared(process: int) -> duckdb.DuckDBPyConnection:
    """A forked process lacks its parent's threads, so it gets its own."""
    return connect()


def name(text: str) -> str:
    """Any text as an SQL identifier."""
    return '"' + text.replace('"', '""') + '"'


def literal(text: object) -> str:
    """Any text or path as an SQL string, for the places that take no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def parquet_files(paths: Iterable[Path]) -> str:
    """A table function for exactly these files: no name is a glob, and no folder becomes a column."""
    listed = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"

"""Ten million rows from PostgreSQL against a bare ADBC fetch to Parquet, and the night after."""

import statistics
import tempfile
from pathlib import Path

from tests.postgres import running_postgres

from .measure import in_new_process, print_table

ROWS = 10_000_000
REPEATS = 3
QUERY = "SELECT * FROM clicks"
FETCH = f"""
import sys, adbc_driver_postgresql.dbapi as adbc, pyarrow.parquet as pq
with adbc.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    batches = cursor.execute({QUERY!r}).fetch_record_batch()
    with pq.ParquetWriter(sys.argv[2], batches.schema) as file:
        for batch in batches:
            file.write_batch(batch)
"""
INGEST = f"""
import sys
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.events import EventStore
assert EventStore(sys.argv[2]).ingest(sys.argv[1], LogSettings(query={QUERY!r})).added == int(sys.argv[3])
"""


def run(data: Path) -> None:
    with running_postgres() as server, tempfile.TemporaryDirectory() as scratch:
        url, day = f"{server}/postgres", ROWS // 365
        _execute(url, f"CREATE TABLE clicks AS {_clicks(0, ROWS)}", "VACUUM ANALYZE clicks")
        runs = [
            (
                in_new_process(FETCH, url, f"{scratch}/bare"),
                in_new_process(INGEST, url, f"{scratch}/{number}", ROWS),
            )
            for number in range(REPEATS)
        ]
        _execute(url, f"INSERT INTO clicks {_clicks(ROWS, ROWS + day)}")
        nights = [in_new_process(INGEST, url, f"{scratch}/{number}", day) for number in range(REPEATS)]
    measured = zip(
        ["ADBC to Parquet", "Ingest", "The next day's ingest"],
        [*zip(*runs, strict=True), nights],
        strict=True,
    )
    print_table(
        [f"{ROWS:,} rows", "Seconds", "Peak memory"],
        (
            [
                label,
                f"{statistics.median(seconds for seconds, _ in each):.1f}",
                f"{max(peak for _, peak in each):.2f} GB",
            ]
            for label, each in measured
        ),
    )


def _clicks(first: int, end: int) -> str:
    """A synthetic year of a million users and 100,000 items, a few of them popular."""
    return f"""SELECT 'u' || abs(hashint8(n)) % 1000000 AS user_id,
                      floor(100000 * power(abs(hashint8(-n)) % 1000000 / 1e6::float, 3))::bigint AS item_id,
                      timestamptz '2024-01-01Z' + n * 31536000 / {ROWS} * interval '1 second' AS created_at,
                      (n % 10000 / 100.0)::numeric(6, 2) AS price
               FROM generate_series({first}::bigint, {end - 1}) AS n"""


def _execute(url: str, *statements: str) -> None:
    import adbc_driver_postgresql.dbapi as adbc

    with adbc.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.executescript(statement)

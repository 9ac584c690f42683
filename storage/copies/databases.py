"""A copy in a database. One transaction replaces the rows of all tables, so that views and grants stay."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...pipelines.duck import name
from ...pipelines.errors import InputError
from ...pipelines.ingest.credentials import redact
from ...pipelines.ingest.feeds.adbc import (
    POSTGRES,
    SQLITE,
    connected,
    database_errors,
    driver_of,
    execute,
    fetch,
)
from .contents import Contents

RECORD = "tidegraph_release"  # which tables are ours, with which columns and from which release


def copy_to_database(url: str, contents: Contents) -> bool:
    """Whether it was behind."""
    driver = driver_of(url)
    with connected(url, writing=True) as connection, database_errors(url), connection.cursor() as cursor:
        present = _tables(connection, driver)
        records = fetch(connection, f"SELECT * FROM {name(RECORD)}").to_pylist() if RECORD in present else []
        for record in records:
            contents.check_owner(record["workspace"], url, f"the tables that {RECORD} lists, and that table,")
        ours = {record["name"]: record["columns"] for record in records if record["name"] in present}
        if others := sorted(present & contents.tables.keys() - ours.keys()):
            raise InputError(
                f"{redact(url)} has tables of its own named {', '.join(others)}. Publish to another database or "
                "schema; in PostgreSQL, end the URL in ?options=-csearch_path%3DSCHEMA."
            )
        if ours.keys() >= contents.tables.keys() and records[0]["release"] == contents.release:
            return False
        if driver == SQLITE:  # or a forgotten id would stay in the file's free pages
            fetch(connection, "PRAGMA secure_delete = ON")
        records = []
        for table, path in contents.tables.items():
            rows = _rows(path, has_lists=driver == POSTGRES)
            columns = ", ".join(f"{field.name} {field.type}" for field in rows.schema)
            if is_same := ours.get(table) == columns:
                execute(
                    connection, f"DELETE FROM {name(table)}"
                )  # TRUNCATE would show a reader an empty table
            cursor.adbc_ingest(table, rows, mode="append" if is_same else "replace")
            records.append(
                {
                    "name": table,
                    "columns": columns,
                    "release": contents.release,
                    "workspace": contents.workspace,
                }
            )
        if RECORD in present:
            execute(connection, f"DELETE FROM {name(RECORD)}")
        cursor.adbc_ingest(
            RECORD, pa.Table.from_pylist(records), mode="append" if RECORD in present else "create"
        )
        connection.commit()
    return True


def _tables(connection: Any, driver: str | None) -> set[str]:
    schema = None if driver == SQLITE else connection.adbc_current_db_schema
    catalogues = connection.adbc_get_objects(depth="tables", db_schema_filter=schema).read_all().to_pylist()
    return {
        table["table_name"].lower() if driver == SQLITE else table["table_name"]
        for catalogue in catalogues
        for each in catalogue["catalog_db_schemas"] or ()
        if schema in (None, each["db_schema_name"])
        for table in each["db_schema_tables"] or ()
    }


def _rows(path: Path, has_lists: bool) -> pa.RecordBatchReader:
    """Where the database has no lists, they are JSON text."""
    schema = pq.read_schema(path)
    lists = (
        [] if has_lists else [number for number, field in enumerate(schema) if pa.types.is_list(field.type)]
    )
    for number in lists:
        schema = schema.set(number, schema.field(number).with_type(pa.string()))

    def batches() -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches():
                for number in lists:
                    texts = pa.array(map(json.dumps, batch[number].to_pylist()), pa.string())
                    batch = batch.set_column(number, schema.field(number), texts)
                yield batch

    return pa.RecordBatchReader.from_batches(schema, batches())

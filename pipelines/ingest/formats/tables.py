"""Logs that are typed tables already: Parquet, data frames and DuckDB queries."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...duck import connect, literal
from ...errors import InputError, SettingsError
from ..cells import one_array, python_values
from ..credentials import redact
from ..limits import check_columns, check_expansion
from ..names import distinct, numbered
from ..settings import LogSettings, option
from .batch import Batch, Pending
from .nested import text_of, unnested

_BATCH_CELLS = 2**21
_VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def read_parquet(stream: IO[bytes], size: int, file: str, settings: LogSettings) -> Iterator[Pending]:
    parquet = pq.ParquetFile(stream)
    metadata = parquet.metadata
    check_columns(file, metadata.num_columns)
    unpacked = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    check_expansion(file, size, max(unpacked, metadata.num_rows * metadata.num_columns))
    int96 = [
        column.path.replace(".list.element", "")
        for column in parquet.schema
        if column.physical_type == "INT96"
    ]
    return read_batches(parquet.iter_batches(_batch_rows(metadata.num_columns)), file, settings, tuple(int96))


def read_query(query: str | None, file: str, settings: LogSettings, database: str = "") -> Iterator[Pending]:
    with connect() as connection:
        try:
            statements = connection.extract_statements(query or "")
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise SettingsError(
                    f"Reading {file} takes one SELECT, as in {option('query', 'FROM clicks')}."
                )
            if database:
                connection.execute(f"ATTACH {literal(database)} AS log (READ_ONLY); USE log")
            yield from read_table(connection.sql(statements[0]), file, settings)
        except duckdb.Error as error:
            raise InputError(f"Cannot run the query: {redact(error)}") from None


def read_table(table: Any, file: str, settings: LogSettings) -> Iterator[Pending]:
    if isinstance(table, duckdb.DuckDBPyRelation):
        return read_batches(table.to_arrow_reader(_batch_rows(len(table.columns))), file, settings)
    table = _arrow(table)
    check_columns(file, table.num_columns)
    step = _batch_rows(table.num_columns)
    return read_batches(
        (table.slice(start, step) for start in range(0, table.num_rows, step)), file, settings
    )


def _arrow(table: Any) -> pa.Table:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, pandas.DataFrame):
        if any(table.index.names) or isinstance(table.index, pandas.DatetimeIndex):
            table = table.reset_index(allow_duplicates=True)
        names = [numbered(name + 1) if isinstance(name, int) else str(name) for name in table.columns]
        return pa.table([_arrow_column(column) for _, column in table.items()], names=names)
    try:
        return pa.table(
            table.collect() if hasattr(table, "collect_schema") and not hasattr(table, "height") else table
        )
    except (TypeError, ValueError):
        raise InputError(
            f"Cannot read a {type(table).__name__} as a log. Give a path, a data frame or a DuckDB query."
        ) from None


def _arrow_column(column: Any) -> pa.Array:
    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers among text, as spreadsheets leave them
        return pa.array(map(text_of, column.astype(object).where(column.notna(), None)), pa.string())


def _batch_rows(columns: int) -> int:
    return max(1, _BATCH_CELLS // max(1, columns))


def read_batches(
    chunks: Iterable[pa.Table | pa.RecordBatch],
    file: str,
    settings: LogSettings,
    in_utc: tuple[str, ...] = (),
) -> Iterator[Pending]:
    row = 1
    for chunk in chunks:
        yield partial(_batch, pa.table(chunk), row, file, settings, in_utc)
        row += chunk.num_rows


def _batch(
    table: pa.Table, first_row: int, file: str, settings: LogSettings, in_utc: tuple[str, ...]
) -> Batch:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    columns = {
        name: _plain(column)
        for name, column in zip(distinct(table.column_names), table.columns, strict=True)
        if not name.startswith("__index_level_")
    }
    lines = np.arange(first_row, first_row + table.num_rows)
    return replace(unnested(columns, lines, file, settings), in_utc=in_utc)


def _plain(column: pa.ChunkedArray) -> Any:
    """Lists as Python's, and without the views that polars uses, from which Arrow cannot take rows."""
    if pa.types.is_nested(column.type):
        return python_values(column)
    if getattr(column.type, "type_name", None) == "numeric":  # PostgreSQL's, as text padded to its scale
        return pc.replace_substring_regex(one_array(column).storage, r"(\.\d*[1-9])0+$|\.0+$|^nan$", r"\1")
    return column.cast(_VIEWS[column.type]) if column.type in _VIEWS else column

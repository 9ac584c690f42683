"""Events that stay in a Parquet file, so that a log's text is never in memory whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from ..duck import connect, connect_shared, literal, parquet_files
from ..events import Events
from .assembly import RESERVED, ROWS_AT_ONCE

ROWS_IN_GROUP = 125_000  # DuckDB gives each thread a row group
MEDIAN_BYTES = 32  # an event: a median is the one thing that DuckDB cannot spill


@dataclass(frozen=True)
class EventFile:
    """`blank` is `Events` without rows, and says all that the file does not."""

    path: Path
    blank: Events
    rows: int

    @classmethod
    def write(cls, pieces: Iterable[Events], path: Path) -> "EventFile":
        """The pieces come in order of arrival, and the file is in order of time."""
        first = next(pieces := map(_neutrally_named, pieces))
        blank, times = replace(first, table=first.table.schema.empty_table()), []
        with pq.ParquetWriter(path, blank.table.schema, compression="lz4", use_dictionary=False) as file:
            for piece in chain([first], pieces):
                file.write_table(piece.table, ROWS_IN_GROUP)
                times.append(piece.table["time"].to_numpy())
        ticks = np.concatenate(times)
        if (ticks[1:] < ticks[:-1]).any():
            _sort(path)
        return cls(path, blank, len(ticks))

    def __len__(self) -> int:
        return self.rows

    def __iter__(self) -> Iterator[Events]:
        """Only the first piece has the node table."""
        with pq.ParquetFile(self.path) as file:
            for number, batch in enumerate(file.iter_batches(ROWS_AT_ONCE)):
                yield replace(
                    self.blank, table=self._typed(pa.table(batch)), nodes=None if number else self.blank.nodes
                )

    def read(self, columns: Sequence[str]) -> pa.Table:
        with pq.ParquetFile(self.path) as file:
            return self._typed(file.read(columns, use_threads=False))

    def read_whole(self) -> Events:
        return replace(self.blank, table=self.read(self.blank.table.column_names))

    def _typed(self, table: pa.Table) -> pa.Table:
        return table.cast(self.blank.table.select(table.column_names).schema)


EventSource = Events | EventFile


def heading(log: EventSource) -> Events:
    """The log's kind, clock, node table and columns."""
    return log.blank if isinstance(log, EventFile) else log


def pieces_of(log: EventSource) -> Iterable[Events]:
    return log if isinstance(log, EventFile) else [log]


def read_columns(log: EventSource, *names: str) -> pa.Table:
    """Those of the columns that the log has."""
    present = [name for name in names if name in heading(log).table.column_names]
    return log.read(present) if isinstance(log, EventFile) else log.table.select(present)


def open_log(log: EventSource) -> DuckDBPyConnection:
    """A connection with the view `log`. It has each row's `position`, and none of the log's own columns."""
    names = [name for name in RESERVED if name in heading(log).table.column_names and name != "features"]
    if isinstance(log, Events):
        db = connect_shared()
        db.register("log", log.table.select(names).append_column("position", pa.array(np.arange(len(log)))))
        return db
    db = connect(log.path.parent, MEDIAN_BYTES * len(log))
    db.execute(
        f"CREATE VIEW log AS SELECT {', '.join(names)}, file_row_number AS position FROM {parquet_files([log.path])}"
    )
    return db


def _neutrally_named(events: Events) -> Events:
    """So that none of the log's own columns can hide one of DuckDB's. Their metadata keeps the names."""
    fields = [
        field if field.name in RESERVED else field.with_name(f"own_{number}")
        for number, field in enumerate(events.table.schema)
    ]
    return replace(events, table=pa.table(events.table.columns, schema=pa.schema(fields)))


def _sort(path: Path) -> None:
    unsorted = path.replace(path.with_suffix(".unsorted"))
    with connect(path.parent) as db:
        db.execute(f"""COPY (FROM {parquet_files([unsorted])} ORDER BY time, file_row_number)
                       TO {literal(path)} (FORMAT parquet, COMPRESSION lz4)""")
    unsorted.unlink()

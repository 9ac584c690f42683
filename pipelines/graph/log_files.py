"""A log on disk, in files of a fixed length. As it grows only the last changes, so the others can be shared."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .arrays import feature_matrix, slices
from .log import EventLog

EVENTS_IN_FILE = 250_000  # part of the format
ENCODINGS = {"source": "BYTE_STREAM_SPLIT", "target": "BYTE_STREAM_SPLIT", "time": "DELTA_BINARY_PACKED"}


def write_log(log: EventLog, folder: Path) -> None:
    """The last file is never full, so that one that is missing is noticed."""
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(slices(len(log) + 1, EVENTS_IN_FILE)):
        part = log[rows]
        columns = {name: getattr(part, name) for name in (*ENCODINGS, "kind", "goal", "value")}
        if width := part.features.shape[1]:
            columns["features"] = pa.FixedSizeListArray.from_arrays(part.features.ravel(), width)
        options = {"compression": "zstd", "use_dictionary": ["kind", "value"], "column_encoding": ENCODINGS}
        pq.write_table(pa.table(columns), _path(folder, number), **options)


def read_log(folder: Path) -> EventLog:
    parts: list[pa.Table] = []
    while not parts or len(parts[-1]) == EVENTS_IN_FILE:
        parts.append(pq.ParquetFile(_path(folder, len(parts))).read())
    table = pa.concat_tables(parts)
    source, target, time, kind, goal, value = (column.to_numpy() for column in table.columns[:6])
    return EventLog(np.column_stack([source, target]), time, kind, goal, feature_matrix(table), value)


def _path(folder: Path, number: int) -> Path:
    return folder / f"{number:05}.parquet"

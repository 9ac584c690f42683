"""Rows on disk: Parquet files that never change, each with a short description."""

import hashlib
import uuid
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict

from .cells import Mark, as_text, feature_matrix, raw_bytes
from .names import find
from .unfinished import OpenLine

OWN = "log."  # starts the stored name of each of the log's own columns, so that none meets ours


class Part(BaseModel):
    """Events, or rejected rows, from one stretch of one file."""

    model_config = ConfigDict(frozen=True)

    name: str = ""
    digest: str = ""  # of the file
    size: int = 0  # in bytes; format 1 has none
    checksum: str = ""  # of the rows, whichever lines of whichever log they stood on; format 1 has none
    rows: int = 0
    first: int = 0  # ticks
    last: int = 0
    columns: tuple[str, ...] = ()  # the log's own
    reasons: dict[str, int] = {}  # of rejected rows
    file: str = ""
    position: int = 0  # of its log among those of its ingest
    export: str = ""  # shared by files that count as one
    mark: Mark = "."
    open_line: OpenLine | None = None
    ingest: int = 0

    @property
    def origin(self) -> object:
        """What counts as one file, among the parts of an ingest."""
        return self.export or (self.position, self.file)

    def stored_name(self, column: object) -> str | None:
        found = find(column, self.columns)
        return None if found is None else OWN + found

    def numbered(self, ingest: int) -> Self:
        return self.model_copy(update={"ingest": ingest})


class PartStore:
    """Finds files by name in any of its folders, and writes new ones to the first."""

    def __init__(self, *folders: Path) -> None:
        self.folders = folders

    def path(self, name: str) -> Path:
        paths = [folder / name for folder in self.folders]
        return next((path for path in paths[:-1] if path.exists()), paths[-1])

    def new_path(self) -> Path:
        return self.folders[0] / f"{uuid.uuid4().hex}.parquet"

    def read(self, part: Part, columns: Sequence[str] | None = None) -> pa.Table:
        with pq.ParquetFile(self.path(part.name)) as file:
            return file.read(columns, use_threads=False)

    def write(self, table: pa.Table, like: Part) -> Part:
        """`like` says where the rows came from."""
        counted = [name for name in ("time", "line") if name in table.column_names]
        buffer = pa.BufferOutputStream()
        # Columns declared free of nulls are quicker to write and to read.
        fields = [field.with_nullable(table[field.name].null_count > 0) for field in table.schema]
        pq.write_table(
            pa.table(table.columns, schema=pa.schema(fields)),
            buffer,
            compression="lz4",
            use_dictionary=False,
            write_statistics=counted,
            column_encoding=dict.fromkeys(counted, "DELTA_BINARY_PACKED"),
        )
        content, path = buffer.getvalue(), self.new_path()
        path.write_bytes(content)
        facts = {
            "name": path.name,
            "digest": hashlib.sha256(content).hexdigest()[:32],
            "size": content.size,
            "checksum": _checksum(table),
            "rows": table.num_rows,
        }
        return like.model_copy(update=facts | _described(table))

    def keeping(self, part: Part, rows: np.ndarray) -> list[Part]:
        """The part with only these rows: itself, a new one, or none."""
        if rows.all():
            return [part]
        return [self.write(self.read(part).filter(rows), part)] if rows.any() else []

    def features(self, part: Part, names: Sequence[str]) -> pa.Array:
        stored = [str(part.stored_name(name)) for name in names]
        return feature_matrix(self.read(part, stored).select(stored), part.mark)


def count_rows(parts: Sequence[Part]) -> int:
    return sum(part.rows for part in parts)


def count_reasons(parts: Sequence[Part]) -> Counter[str]:
    return sum((Counter(part.reasons) for part in parts), Counter())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _checksum(table: pa.Table) -> str:
    checksum = 0
    for name in sorted(table.column_names):
        if name in ("source", "target", "time", "reason", "row") or name.startswith(OWN):
            for chunk in table[name].chunks:
                values = np.asarray(chunk) if name == "time" else raw_bytes(as_text(chunk))
                checksum = zlib.crc32(values.data, checksum)
    return f"{checksum:08x}"


def _described(table: pa.Table) -> dict[str, object]:
    names = table.column_names
    facts: dict[str, object] = {
        "columns": tuple(name.removeprefix(OWN) for name in names if name.startswith(OWN))
    }
    if "time" in names:
        span = pc.min_max(table["time"]).as_py()
        facts |= {"first": span["min"], "last": span["max"]}
    if "reason" in names:
        facts["reasons"] = {
            each["values"]: each["counts"] for each in pc.value_counts(table["reason"]).to_pylist()
        }
    return facts

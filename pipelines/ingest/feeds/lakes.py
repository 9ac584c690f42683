"""Lake tables keep superseded files, so only their own log says which count."""

import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError, UnreachableError
from ..credentials import redact
from ..settings import LogSettings
from .feed import Cursor, Feed, gathered

_DATA = (".parquet", ".orc", ".avro")
_MARKS = {
    "Delta": re.compile(r"(.*)/_delta_log/"),
    "Apache Hudi": re.compile(r"(.*?)/\.hoodie/"),
    "Iceberg": re.compile(r"(.*)/metadata/[^/]*\.metadata\.json"),
}


def delta_tables(
    filesystem: Any, path: str, files: Collection[str], kinds: dict[str, str | None]
) -> list[str]:
    """The Delta tables among the files at `path`. Refuses a piece of one, and the other kinds of lake table.

    `kinds` keeps what is known of the folders above, for the other matches of a glob.
    """
    marks: dict[str, str | None] = {
        found[1]: kind for file in files for kind, mark in _MARKS.items() if (found := mark.match(file))
    }
    folder = path
    while any(file.endswith(_DATA) for file in files) and (folder := posixpath.dirname(folder)).strip("/"):
        if folder not in kinds:
            kinds[folder] = None if "=" in posixpath.basename(folder) else _kind(filesystem, folder)
        marks[folder] = kinds[folder]
    tables = []
    for folder, kind in sorted(marks.items()):
        if kind == "Delta" and f"{folder}/".startswith(f"{path.rstrip('/')}/"):
            tables.append(folder)
        elif kind == "Delta":
            raise InputError(
                f"{redact(path)} is a piece of a Delta table, and may hold deleted rows. Name {folder}."
            )
        elif kind:
            raise InputError(
                f"{redact(folder)} is an {kind} table, whose files may hold deleted rows. Export it, or read it with "
                f"{kind}'s own library and give the Arrow table to read_events."
            )
    return tables


def _kind(filesystem: Any, folder: str) -> str | None:
    for inner, (kind, mark) in zip(("_delta_log", ".hoodie", "metadata"), _MARKS.items(), strict=True):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if any(map(mark.match, filesystem.ls(f"{folder}/{inner}", detail=False))):
                return kind
    return None


class DeltaTable(Feed):
    """After appends, only the new files are read. After any other change, the whole table is."""

    def __init__(self, filesystem: Any, path: str, url: str) -> None:
        self._filesystem, self._path, self._url = filesystem, path, url
        self.name = redact(url)
        self._added: list[dict[str, Any]] | None = None

    @cached_property
    def _table(self) -> Any:
        return self._version(None)

    @property
    def export(self) -> str:
        """It stays the same when the table is moved, or reached by another path."""
        return str(self._table.metadata().id)

    def resume(self, cursor: Cursor | None, settings: LogSettings, stack: ExitStack) -> bool:
        self.update, table = "snapshot", self._table
        # With column mapping, the files have other names for the columns.
        is_plain = table.metadata().configuration.get("delta.columnMapping.mode", "none") == "none"
        if cursor is None or cursor.version > table.version():
            return True
        if cursor.version == table.version():
            return False
        with suppress(InputError):  # its log may no longer reach that far back
            old, now = _files(self._version(cursor.version)), _files(table)
            added = [file for key, file in now.items() if key not in old]
            if (
                is_plain
                and old.keys() <= now.keys()
                and not any(file.get("deletion_vector") for file in added)
            ):
                self.update, self._added = "append", sorted(added, key=lambda file: file["modification_time"])
                return any(file.get("num_records") != 0 for file in added)
        return True

    def batches(self, settings: LogSettings) -> Iterator[pa.Table]:
        with self._errors():
            if self._added is not None:
                yield from gathered(batch for file in self._added for batch in self._file_batches(file))
                return
            in_order = {"datafusion.execution.target_partitions": "1"}
            reader = pa.RecordBatchReader.from_stream(self._table.scan(session_config=in_order))
            yield from gathered(reader)

    def cursor(self, settings: LogSettings, newest: int) -> Cursor:
        return Cursor(version=self._table.version())

    def _file_batches(self, file: dict[str, Any]) -> Iterator[pa.RecordBatch]:
        """In the table's schema: a file has no partition columns, and may lack others."""
        schema, values = pa.schema(self._table.schema().to_arrow()), file.get("partition") or {}
        with self._filesystem.open(f"{self._path}/{unquote(file['path'])}", "rb") as stream:
            for batch in pq.ParquetFile(stream, coerce_int96_timestamp_unit="us").iter_batches():
                columns = [
                    batch[field.name].cast(field.type)
                    if field.name in batch.schema.names
                    else pa.repeat(pa.scalar(values.get(field.name), field.type), len(batch))
                    for field in schema
                ]
                yield pa.record_batch(columns, schema=schema)

    def _version(self, version: int | None) -> Any:
        try:
            import deltalake
        except ImportError:
            raise InputError(f"{self.name} is a Delta table. Install tidegraph[delta].") from None
        with self._errors():
            return deltalake.DeltaTable(self._url, version)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from deltalake.exceptions import DeltaError

        try:
            yield
        except (DeltaError, pa.ArrowException, OSError) as error:
            cause = " ".join(redact(error).split())[:400]
            if any(sign in cause for sign in ("error sending request", "status code: 5", "status code: 429")):
                raise UnreachableError(f"Cannot reach {self.name}: {cause}") from None
            if isinstance(error, OSError):
                raise
            raise InputError(f"Cannot read the Delta table {self.name}: {cause}") from None


def refuse_copies(tables: list[DeltaTable]) -> None:
    first: dict[str, DeltaTable] = {}
    for table in tables:
        if (other := first.setdefault(table.export, table)) is not table:
            raise InputError(f"{other.name} and {table.name} are the same Delta table. Name one of them.")


def _files(table: Any) -> dict[tuple[str, str], dict[str, Any]]:
    actions = pa.table(table.get_add_actions())
    wanted = ("path", "partition", "deletion_vector", "modification_time", "num_records")
    files = actions.select([name for name in wanted if name in actions.column_names]).to_pylist()
    return {(file["path"], str(file.get("deletion_vector"))): file for file in files}

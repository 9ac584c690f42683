"""Turn what users call a log into files to open or tables in memory."""

import glob
import hashlib
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from lzma import LZMAError
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa
from fsspec.compression import compr

from ..errors import InputError, TidegraphError, UnreachableError
from .credentials import redact
from .feeds.adbc import driver_of
from .feeds.feed import Feed
from .feeds.lakes import DeltaTable, delta_tables, refuse_copies
from .feeds.network import file_system, network_errors
from .feeds.query import Query

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".lz4": "lz4"}
_NOT_A_LOG = re.compile(
    r"^([._]|~\$|(readme|licen[cs]e)\b)|(\.(md|toml|crc|tmp|part|metadata)|manifest(\.json)?|\$folder\$)$",
    re.I,
)
# The numbers in the names of an export's parts, as Spark, Hadoop, Dask, Redshift, Snowflake and BigQuery write them.
_PART_NUMBER = re.compile(
    r"^part[-_.]?([mr]-)?\d+|\d{4}_part_\d+|^data_\d+_\d+_\d+|^0\d{5}_\d|(?<!\d)0{6}\d{6}"
)
_TASK_NUMBER = re.compile(r"(-\d{1,7}-\d{1,3})?[-.]c\d{3}")
_QUERY = re.compile(r"\s*(select|from|with)\s", re.IGNORECASE)
_WEB = ("http://", "https://")
_CHANGE_MARKS = ("mtime", "created", "ETag", "etag", "LastModified", "generation")


@dataclass(frozen=True)
class Table:
    """A data frame, an Arrow table, a DuckDB relation or the text of a query."""

    content: Any
    name: str
    stamp: None = None
    export: str = ""


@dataclass
class File:
    filesystem: Any
    path: str
    name: str  # safe to show and to store
    stamp: str | None  # changes whenever the content does, where the file system can tell
    member: str | None = None  # inside a zip archive
    partitions: dict[str, str] = field(default_factory=dict)  # from folders named key=value
    export: str = ""  # shared by the parts of one

    @property
    def suffixes(self) -> list[str]:
        return [suffix.lower() for suffix in PurePosixPath(self.member or self.path.split("?")[0]).suffixes]

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The decompressed bytes, and the stored ones behind them."""
        with ExitStack() as stack:
            if self.path.startswith(_WEB):  # many servers cannot seek
                stored = stack.enter_context(tempfile.TemporaryFile())
                with self.filesystem.open(self.path, "rb", block_size=0) as download:
                    shutil.copyfileobj(download, stored)
                stored.seek(0)
            else:
                stored = stack.enter_context(self.filesystem.open(self.path, "rb"))
            stream: Any = stored
            if self.member:
                stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
            codec = _CODECS.get("".join(self.suffixes[-1:]))
            if codec in ("zstd", "lz4"):
                stream = stack.enter_context(pa.CompressedInputStream(stream, codec))
            elif codec:
                stream = stack.enter_context(compr[codec](stream, mode="rb"))
            yield stream, stored


Source = File | Table | Feed


def list_sources(logs: Any) -> list[Source]:
    sources: list[Source] = []
    for log in logs if isinstance(logs, list | tuple) else [logs]:
        if not isinstance(log, str | os.PathLike):
            is_stream = isinstance(log, pa.RecordBatchReader)  # which could be read only once
            sources.append(Table(log.read_all() if is_stream else log, "the table"))
        elif isinstance(log, str) and _QUERY.match(log) and not os.path.exists(log):  # noqa: PTH110
            sources.append(Table(log, "the query"))
        elif driver_of(str(log)):
            sources.append(Query(str(log)))
        else:
            with readable(redact(log)):
                sources += _files(os.fspath(log))
    once = {(each.name, each.path) if isinstance(each, File) else id(each): each for each in sources}
    sources = list(once.values())
    refuse_copies([each for each in sources if isinstance(each, DeltaTable)])
    return _in_exports(sources)


def _in_exports(sources: list[Source]) -> list[Source]:
    """A folder's parts are one export. Where a number comes twice, the rest of their names tells the jobs apart."""
    numbered = [
        (source, folder, found[0], _TASK_NUMBER.sub("", name.replace(found[0], "")))
        for source in sources
        for folder, _, name in [source.name.rpartition("/")]
        if (found := _PART_NUMBER.search(name)) and isinstance(source, File)
    ]
    counts = Counter((folder, number) for _, folder, number, _ in numbered)
    shared = {folder for (folder, _), count in counts.items() if count > 1}
    for file, folder, _, job in numbered:
        file.export = f"{folder}/{job * (folder in shared)}"
    return sources


def partitions_of(folders: Iterable[str]) -> dict[str, str]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Report a failure to fetch or unpack as the user's to fix, without the URL's secrets."""
    try:
        with network_errors(name):
            yield
    except (TidegraphError, UnreachableError):
        raise
    except RecursionError:
        raise InputError(f"{name} nests more than Python can follow. Flatten it.") from None
    except ImportError as error:
        extra = "tidegraph[s3]" if "s3fs" in str(error) else "the package it names"
        raise InputError(f"Cannot read {name}: {error}. Install {extra}.") from None
    except Exception as error:
        damage = (OSError, EOFError, ValueError, SyntaxError, zlib.error, LZMAError, zipfile.BadZipFile)
        if not isinstance(error, (*damage, NotImplementedError)) and "://" not in name:
            raise  # each remote file system has errors of its own
        raise InputError(
            f"Cannot read {name}: {redact(error)[:300].rstrip('.')}. "
            "Check that it is reachable and complete, and that its name fits its format."
        ) from None


def _files(log: str) -> list[Source]:
    filesystem, path = file_system(log) if "://" in log else _local(log)
    filesystem.invalidate_cache()  # a process that runs every night would otherwise miss new files
    found = _matches(filesystem, path, {})
    if not found:
        raise InputError(f"There is no log at {redact(log)}. Check the path, or quote a glob.")
    files: list[Source] = []
    for match, details in sorted(found.items()):
        name = redact(url := filesystem.unstrip_protocol(match) if "://" in log else match)
        if details.get("is Delta"):
            files.append(DeltaTable(filesystem, match, url))
            continue
        partitions = partitions_of(
            folder for folder in match.split("/")[:-1] if folder not in path.split("/")
        )
        files += [
            File(
                filesystem, match, f"{name}/{member}" if member else name, _stamp(details), member, partitions
            )
            for member in _members(filesystem, match, name)
        ]
    return files


def _local(log: str) -> tuple[Any, str]:
    if not log.strip():
        raise InputError("The log's path is empty. Name a file, a folder, a glob or a URL.")
    filesystem = fsspec.filesystem("file")
    return filesystem, filesystem._strip_protocol(log)


def _matches(filesystem: Any, path: str, kinds: dict[str, str | None]) -> dict[str, dict[str, Any]]:
    """A name that exists is never a glob, so `sales[1].csv` is that file."""
    if path.startswith(_WEB):
        return {path: filesystem.info(path)}
    try:  # isfile and isdir would take a failure of the network for a no
        found = {path: filesystem.info(path)}
    except (FileNotFoundError, NotADirectoryError):
        globbed = filesystem.glob(path) if glob.has_magic(path) else []
        logs = (match for match in globbed if match != path and _is_log(PurePosixPath(match).name))
        return {
            name: details for match in logs for name, details in _matches(filesystem, match, kinds).items()
        }
    if found[path]["type"] == "directory":
        found = filesystem.find(path, detail=True)
    tables = delta_tables(filesystem, path, found, kinds)
    tables = [table for table in tables if _is_log(table.removeprefix(path))]
    ours = [name.removesuffix("/workspace.json") for name in found if name.endswith("/workspace.json")]
    others = tuple(f"{folder}/" for folder in ours + tables)
    logs = (name for name in found if _is_log(name.removeprefix(path)) and not name.startswith(others))
    return {name: found[name] for name in logs} | {table: {"is Delta": True} for table in tables}


def _is_log(relative_path: str) -> bool:
    return not any(_NOT_A_LOG.search(part) for part in relative_path.split("/"))


def _members(filesystem: Any, path: str, name: str) -> list[str | None]:
    if re.search(r"\.(tar(\.\w+)?|tgz|7z|rar|xls)$", path, re.IGNORECASE):
        raise InputError(f"Cannot read the format of {name}. Unpack it, or save it as CSV or xlsx.")
    if not path.lower().endswith(".zip"):
        return [None]
    with filesystem.open(path, "rb") as stream:
        members = [member for member in zipfile.ZipFile(stream).infolist() if not member.is_dir()]
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{name} is protected by a password. Unpack it first.")
    return [*sorted(member.filename for member in members if _is_log(member.filename))]


def _stamp(details: dict[str, Any]) -> str | None:
    marks = [str(details[key]) for key in _CHANGE_MARKS if key in details]
    if not marks or details.get("islink"):
        return None
    return digest(repr((details.get("size"), marks)))[:16]

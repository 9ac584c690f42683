"""Every format of log, read as batches of rows in the log's own columns."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO

import pyarrow as pa

from ...errors import InputError
from ..feeds.feed import Feed
from ..names import find
from ..settings import LogSettings
from ..sources import File, Source, readable
from ..text import blocks
from .batch import Batch, Pending
from .delimited import read_delimited
from .records import read_json_document, read_json_lines
from .sheets import read_workbook
from .tables import read_batches, read_parquet, read_query, read_table

__all__ = ["Batch", "Pending", "is_database", "read_source"]

_FIRST_CONTENT = re.compile(r"^[ \t]*(?!//|#|```)(\S)\s*(\S?)", re.MULTILINE)
_INDENTED_OBJECT = re.compile(r'\s*\{(\s*"[^\n]*([\[{]|[^}\s],))? *\n\s*["{]')


def is_database(source: Source) -> bool:
    return isinstance(source, File) and source.suffixes[-1:] in ([".duckdb"], [".ddb"], [".db"])


def read_source(source: Source, settings: LogSettings, narrowest: int = 3) -> Iterator[Pending]:
    """`narrowest` is the fewest columns that make a table."""
    with readable(source.name):
        if isinstance(source, File):
            for pending in _read_file(source, settings, 2 if source.partitions else narrowest):
                yield partial(_with_partitions, pending, source)
        elif isinstance(source, Feed):
            yield from read_batches(source.batches(settings), source.name, settings)
        elif isinstance(source.content, str):
            yield from read_query(source.content, source.name, settings)
        else:
            yield from read_table(source.content, source.name, settings)


def _read_file(file: File, settings: LogSettings, narrowest: int) -> Iterator[Pending]:
    if is_database(file) or file.suffixes[-1:] in ([".sqlite"], [".sqlite3"]):
        with file.open() as (stream, _):
            if stream.read(6) == b"SQLite":
                raise InputError(f"{file.name} is an SQLite database. Name it as sqlite:///{file.path}")
        yield from read_query(settings.query, file.name, settings, database=file.path)
        return
    with file.open() as (stream, stored):
        magic = b""
        if stream.seekable():
            magic = stream.read(4)
            stream.seek(0)
        if magic.startswith(b"\x1f\x8b"):
            raise InputError(f"{file.name} is compressed with gzip. End its name in .gz.")
        if magic == b"PAR1":
            yield from read_parquet(stream, _size(stored), file.name, settings)
        elif magic == b"PK\x03\x04":
            yield from read_workbook(stream, _size(stored), file.name, settings, narrowest)
        else:
            yield from _read_text(blocks(stream, stored.tell, file.name, settings), file, settings, narrowest)


def _size(stream: IO[bytes]) -> int:
    position, size = stream.tell(), stream.seek(0, os.SEEK_END)
    stream.seek(position)
    return size


def _read_text(
    text: Iterator[tuple[int, str]], file: File, settings: LogSettings, narrowest: int
) -> Iterator[Pending]:
    first = next(text, (1, ""))
    text = chain([first], text)
    content = _FIRST_CONTENT.search(first[1])
    opening = content[1] + content[2] if content else ""
    if opening in ("[{", "[]") or (content and _INDENTED_OBJECT.match(first[1], content.start())):
        return read_json_document(text, file.name, settings)
    if opening in ('{"', "{}") or {".jsonl", ".ndjson"} & set(file.suffixes):
        return read_json_lines(text, file.name, settings)
    return read_delimited(text, file.name, settings, narrowest)


def _with_partitions(pending: Pending, file: File) -> Batch:
    with readable(file.name):
        batch = pending()
    table = batch.table
    names = [
        name
        for name in file.partitions
        if batch.named and len(batch.lines) and not find(name, table.column_names)
    ]
    for name in names:
        table = table.append_column(name, pa.repeat(file.partitions[name], table.num_rows))
    return replace(batch, table=table, from_folders=tuple(names))

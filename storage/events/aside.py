"""Files that the store cannot use or account for. They are kept, but never with a forgotten id."""

import re
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...pipelines.ingest.cells import among, as_text, flags
from .disk import part_files
from .manifest import Manifest

ASIDE, DAMAGED = "set-aside", ".damaged"


def strays(manifest: Manifest, folder: Path) -> list[Path]:
    names = manifest.names()
    return [path for path in part_files(folder) if path.name not in names]


def move_aside(path: Path, suffix: str = "") -> None:
    if path.exists():
        path.replace(_place(path, suffix))


def copy_aside(path: Path) -> None:
    if path.exists():
        shutil.copyfile(path, _place(path, DAMAGED))


def erase_from_unlisted(node: str, manifest: Manifest, folder: Path) -> None:
    for path in [*strays(manifest, folder), *(folder / ASIDE).glob("*")]:
        if (table := _readable(path)) is None:
            path.unlink()  # nobody can tell whether it holds the id
        elif (gone := _rows_of(node, table)).any():
            draft = path.with_name(f"{path.name}.draft")
            pq.write_table(table.filter(~gone), draft)
            draft.replace(path)


def _readable(path: Path) -> pa.Table | None:
    if path.suffix == DAMAGED:
        return None
    with path.open("rb") as stream, suppress(OSError, ValueError, pa.ArrowException):
        table = pq.ParquetFile(stream).read(use_threads=False)
        table.validate(full=True)
        return table
    return None


def _rows_of(node: str, table: pa.Table) -> np.ndarray:
    gone = np.zeros(table.num_rows, bool)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name == "row":
            gone |= flags(pc.match_substring_regex(as_text(column), rf"(^|\W){re.escape(node)}(\W|$)"))
        elif name in ("source", "target", "node"):
            gone |= among(as_text(column), [node])
    return gone


def _place(path: Path, suffix: str) -> Path:
    (folder := path.parent / ASIDE).mkdir(exist_ok=True)
    place = folder / f"{path.name}{suffix}"
    return place.with_stem(f"{place.stem}-{uuid.uuid4().hex[:8]}") if place.exists() else place

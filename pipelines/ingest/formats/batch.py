"""What every format is read into."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..cells import Mark
from ..unfinished import OpenLine


class Broken(NamedTuple):
    """A line that could not be split into the table's columns."""

    line: int
    reason: str
    text: str


@dataclass(frozen=True)
class Batch:
    """Some rows of one file, in the file's own columns."""

    file: str
    table: pa.Table
    lines: np.ndarray  # from 1; row numbers where a format has no lines
    broken: list[Broken] = field(default_factory=list)
    named: bool = True  # False where the columns are column1, column2, ...
    sparse: bool = False  # whether a column exists only where a row has a value for it
    mark: Mark = "."
    declared_graph: str | None = None  # by KONECT's first line
    from_folders: tuple[str, ...] = ()  # columns that a partitioned export keeps in the names of folders
    in_utc: tuple[str, ...] = ()  # columns whose times are in UTC, though their type has no zone
    notes: tuple[str, ...] = ()
    open_line: OpenLine | None = None


# Readers hand out work that is still to do, so that several threads can share it.
Pending = Callable[[], Batch]

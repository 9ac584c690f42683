"""What a database query and a Delta table have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel

from ..settings import LogSettings

# How the rows that were read relate to those stored from the same feed: they are all new, they are all that it has
# now, or they are today's version of some.
Update = Literal["append", "snapshot", "revise"]
_BATCH_BYTES = 8 * 2**20


class Cursor(BaseModel):
    """Where the next night starts."""

    version: int = 0  # of a Delta table
    column: str = ""  # a query's watermark
    since: str = ""  # as an SQL literal
    outside: int = 0  # how many rows were before that


class Feed(ABC):
    name: str  # safe to show and to store
    stamp = None
    update: Update | None = None
    notes: tuple[str, ...] = ()

    @property
    @abstractmethod
    def export(self) -> str:
        """What its rows are known by from night to night."""

    @abstractmethod
    def resume(self, cursor: Cursor | None, settings: LogSettings, stack: ExitStack) -> bool:
        """Leave out what was read before `cursor`, and say whether anything is left. `stack` outlasts the reading."""

    @abstractmethod
    def batches(self, settings: LogSettings) -> Iterator[pa.Table]: ...

    @abstractmethod
    def cursor(self, settings: LogSettings, newest: int) -> Cursor | None:
        """Once the rows are read, and the settings inferred. `newest` is their latest time."""


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Each becomes a stored file, so it should not be as small as drivers make it."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) >= _BATCH_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)

"""A validated log in the user's own ids: what ingest makes and everything else starts from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from .clock import Clock

GraphKind = Literal["directed", "undirected", "bipartite"]
VALUE = "tidegraph_value"  # logs have columns called "value" of their own
WRITTEN, MARK = (
    b"written",
    b"decimal",
)  # a field's metadata: its name in the file, and the file's decimal mark
# In a node table: the display name, and how the names of its text columns and of its own columns begin.
NAME, TEXT, OWN = "name", "text.", "column."


@dataclass(frozen=True)
class Events:
    """`table` is in order of time, and of arrival within one time. Its columns are:

    - `source`, `target` (string) and `time` (int64 ticks of `clock`);
    - `kind` (string), where the log names one;
    - `features` (fixed-size list of float32, in the order of `feature_names`), where the log names any;
    - `goal` (bool), where only some rows are to be predicted;
    - VALUE (float32), where `value` says what a row is worth;
    - the log's own columns, which `where`, `goal` and `value` read.

    `nodes` is the optional node table: `node`, `side` (`source` or `target` in a bipartite log, otherwise
    `node`), and optionally `name`, `features` and a `text.` column for each field of `node_text`. Without any such
    column, the display name is the text. Each of the file's own columns follows as text, named `column.` and its name.
    """

    table: pa.Table
    graph: GraphKind
    clock: Clock
    feature_names: tuple[str, ...] = ()
    nodes: pa.Table | None = None
    where: str | None = None  # this and the next two are already applied to `table`
    goal: str | None = None
    value: str | None = None
    ticks_of: Callable[[Any], int] | None = field(
        default=None, compare=False
    )  # reads a time as the log's were

    def __len__(self) -> int:
        return self.table.num_rows

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, table=self.table[rows])

    def __repr__(self) -> str:
        return f"Events({len(self):,} {self.graph} events)"

    def split(self, time: Any) -> tuple[Self, Self]:
        """The events before `time`, and those at or after it. Write it as the log does, or as a date."""
        ticks = (self.ticks_of or self.clock.ticks)(time)
        cut = int(np.searchsorted(self.table["time"].to_numpy(), ticks))
        return self[:cut], self[cut:]

"""The node table as people read it: display names, and the columns that filters ask about."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..events import NAME, OWN
from .vocabulary import Vocabulary

KEY = ("node", "side")


class Directory:
    """It never changes. Rows go by id, because a source may be listed long before its first event."""

    def __init__(self, table: pa.Table | None = None) -> None:
        self.table = pa.table(dict.fromkeys(KEY, pa.array([], pa.string()))) if table is None else table
        self._rows: tuple[Vocabulary | None, np.ndarray] = None, np.empty(0, np.int64)

    @property
    def has_names(self) -> bool:
        return NAME in self.table.column_names

    def updated(self, nodes: pa.Table) -> "Directory":
        """With these rows of `Events.nodes` added or replaced. Of a bipartite log's sources it keeps only the name."""
        given = nodes.select(
            [name for name in nodes.column_names if name in (*KEY, NAME) or name.startswith(OWN)]
        )
        is_source = pc.equal(given["side"], "source")
        for number, field in enumerate(given.schema):
            if field.name.startswith(OWN):
                blanked = pc.if_else(is_source, None, given[number])
                given = given.set_column(number, field.with_nullable(True), blanked)
        kept = self.table.filter(pc.invert(pc.is_in(_keys(self.table), _keys(given))))
        return Directory(pa.concat_tables([given, kept], promote_options="default") if len(kept) else given)

    def without(self, name: str, side: str) -> "Directory":
        return Directory(self.table.filter((pc.field("node") != name) | (pc.field("side") != side)))

    def of_nodes(self, nodes: Vocabulary) -> "Directory":
        """Without the ids that the vocabulary lacks, which no search for a forgotten id would find."""
        rows = self.rows(nodes)
        return Directory(self.table.take(np.sort(rows[rows >= 0])))

    def rows(self, nodes: Vocabulary) -> np.ndarray:
        """By node: its row, or -1."""
        rows = self._rows[1] if self._rows[0] is nodes else np.full(1, -1)
        if len(rows) < len(nodes):
            new = np.arange(len(rows), len(nodes))
            rows = np.append(rows, self._find(nodes.decode(new), nodes.side_names(new)))
            self._rows = nodes, rows
        return rows

    def names(self, numbers: np.ndarray, nodes: Vocabulary) -> pa.Array:
        """Null for a node that has none."""
        return self._names_at(self.rows(nodes)[numbers])

    def names_by_id(self, ids: pa.Array, sides: pa.Array) -> pa.Array:
        return self._names_at(self._find(ids, sides))

    def _names_at(self, rows: np.ndarray) -> pa.Array:
        if not self.has_names:
            return pa.nulls(len(rows), pa.string())
        return self._names.take(pa.array(rows, mask=rows < 0))

    @cached_property
    def _names(self) -> pa.Array:
        names = pc.utf8_trim_whitespace(self.table[NAME].combine_chunks())
        return pc.if_else(pc.equal(names, ""), None, names)

    def _find(self, ids: pa.Array, sides: pa.Array) -> np.ndarray:
        if not len(self.table):
            return np.full(len(ids), -1)
        asked = _keys(pa.table([ids, sides], KEY))
        return pc.index_in(asked, _keys(self.table)).fill_null(-1).to_numpy()


def _keys(table: pa.Table) -> pa.Array:
    return pc.binary_join_element_wise(table["side"], table["node"], " ").combine_chunks()

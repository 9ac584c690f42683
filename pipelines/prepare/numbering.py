"""Numbers a log's nodes in order of first appearance: afresh, or going on from where an earlier history agrees."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from ..graph import Vocabulary
from ..graph.encoding import number_nodes
from ..graph.history import read_arrays, read_nodes
from ..ingest.event_file import EventSource, heading, open_log, pieces_of

MOST_NEW = 0.1  # of the events; DuckDB is faster for more

Numbering = tuple[Vocabulary, np.ndarray]  # and each event's ends


def numbered(log: EventSource, earlier: Path | None = None) -> Numbering:
    """`earlier` is a saved history of the same kind of graph. It saves time, and never changes the result."""
    bipartite = heading(log).graph == "bipartite"
    if earlier and (continued := _continued(log, bipartite, earlier)):
        return continued
    with open_log(log) as db:
        return _afresh(db, bipartite)


def _continued(log: EventSource, bipartite: bool, earlier: Path) -> Numbering | None:
    known, ends = read_nodes(earlier), read_arrays(earlier)[0].ends
    ids, kept, rest = known["id"].combine_chunks(), 0, list[pa.Table]()
    for piece in pieces_of(log):
        table = piece.table.select(["source", "target"])
        shared = 0 if rest else _rows_in_common(table, ids, ends[kept : kept + len(table)])
        kept += shared
        if shared < len(table):
            if len(log) - kept > MOST_NEW * len(log):
                return None
            rest.append(table[shared:])
    highest = np.maximum.accumulate(ends[:kept].ravel())
    if (np.diff(highest, prepend=np.int32(0)) > 1).any():  # a model's weights have held its numbers in place
        return None
    nodes = Vocabulary.from_table(known[: highest[-1]], bipartite)
    return nodes, np.concatenate([ends[:kept], *(number_nodes(table, nodes) for table in rest)])


def _rows_in_common(table: pa.Table, ids: pa.Array, ends: np.ndarray) -> int:
    same = [
        pc.equal(column[: len(ends)], ids.take(nodes - 1)).fill_null(False).to_numpy()
        for column, nodes in zip(table.columns, ends.T, strict=True)
    ]
    return int(np.append(same[0] & same[1], False).argmin())


def _afresh(db: DuckDBPyConnection, bipartite: bool) -> Numbering:
    db.execute(f"""
        CREATE TEMP TABLE nodes AS
        SELECT id, side, (row_number() OVER (ORDER BY min(slot)))::INTEGER AS node
        FROM (SELECT source AS id, 0 AS side, 2 * position AS slot FROM log
              UNION ALL SELECT target, {bipartite:d}, 2 * position + 1 FROM log)
        GROUP BY id, side""")
    nodes = Vocabulary.from_table(
        db.sql("SELECT id, side FROM nodes ORDER BY node").to_arrow_table(), bipartite
    )
    ends = db.sql(f"""
        SELECT s.node AS source, t.node AS target FROM log
        JOIN nodes s ON s.id = log.source AND s.side = 0
        JOIN nodes t ON t.id = log.target AND t.side = {bipartite:d}
        ORDER BY position""").fetchnumpy()
    return nodes, np.column_stack([ends["source"], ends["target"]])

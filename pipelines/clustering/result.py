"""A finished clustering: its tables, its stored form, and what it answers without a model."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

from ..artifacts import write_artifact
from ..errors import InputError, TidegraphError
from ..events import Events
from ..graph import History
from ..ids import StoredIds, as_ids
from ..settings import refuse_unknown
from .input import named, row_numbers, whole_dataset
from .measures import row_maxima
from .names import segment_names
from .stored_report import REPORT, read_report, without_node
from .totals import node_totals

FORMAT = 1
MANIFEST = "clustering.json"
TABLES = ("assignments", "embeddings", "memberships", "partners")
EXTENDED_TABLES = ("assignments", "partners")
ROWS_PER_GROUP = 65_536
HOPS = 3  # how far from the nodes of the clustering a newcomer may be


@dataclass(frozen=True)
class Clustering:
    assignments: pa.Table  # node, side, cluster, confidence
    embeddings: pa.Table  # node, side, embedding
    memberships: pa.Table  # node, side, cluster, period, since: a row holds until the node's next
    partners: pa.Table  # node, side, cluster, confidence: whom each node of either side mostly meets
    metrics: dict[str, float]
    sides: list[str]  # that are clustered
    next_id: int
    report: dict[str, Any]

    def save(self, folder: str | PathLike[str], tables: tuple[str, ...] = TABLES) -> None:
        """The folder must have any other `tables` already."""
        folder = Path(folder)
        write_artifact(folder, REPORT, {"metrics": self.metrics} | self.report)
        for name in tables:
            # A dictionary would only slow the writing of ids and of measured numbers.
            table = getattr(self, name)
            repeating = [
                column for column in ("side", "cluster", "period", "since") if column in table.column_names
            ]
            options = {"use_dictionary": repeating, "use_byte_stream_split": ["embedding.list.element"]}
            pq.write_table(table, folder / f"{name}.parquet", ROWS_PER_GROUP, compression="zstd", **options)
        manifest = {"format": FORMAT, "metrics": self.metrics, "sides": self.sides, "next_id": self.next_id}
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Clustering":
        folder = Path(folder)
        try:
            manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
            if manifest.pop("format") > FORMAT:
                raise InputError(f"The clusters in {folder} are from a later release. Upgrade tidegraph.")
            tables = {name: _read(folder / f"{name}.parquet") for name in TABLES}
            return cls(**tables, **manifest, report=read_report(folder))
        except TidegraphError:
            raise
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{folder} is not a whole saved clustering ({error}). Give a folder written by save."
            ) from error

    def members(self, history: History) -> pa.Table:
        """The assignments, with the name of each node's cluster and the node's events and value in `history`."""
        names = segment_names(self.report)
        places = pc.index_in(self.assignments["cluster"], pa.array(list(names), pa.int32()))
        table = self.assignments.append_column(
            "cluster_name", pa.array(names.values(), pa.string()).take(places)
        )
        nodes = row_numbers(table, named(history, np.arange(len(history.nodes))))
        for name, values in node_totals(history, self.report["graph"])._asdict().items():
            if values is not None:
                table = table.append_column(name, pa.array(values[nodes], mask=nodes < 0))
        return table

    def lookup(self, ids: Any, side: str | None = None) -> pa.Table:
        """A row for each id, in order. One that is not clustered has no cluster and no confidence."""
        refuse_unknown("side", [side] if side else [], ("node", "source", "target"))
        side = side if side and self.sides != ["node"] else self.sides[0]
        names, known = as_ids(ids), self._rows.get(side, {})
        stored = self._stored[side].match(names) if known else names
        found = self.assignments.take(pa.array([known.get(name) for name in stored], pa.int64()))
        asked = {"node": pa.array(names, pa.string()), "side": pa.repeat(side, len(names))}
        return pa.table(asked | {"cluster": found["cluster"], "confidence": found["confidence"]})

    @cached_property
    def _stored(self) -> dict[str, StoredIds]:
        return {side: StoredIds(rows) for side, rows in self._rows.items()}

    @cached_property
    def _rows(self) -> dict[str, dict[str, int]]:
        rows: dict[str, dict[str, int]] = {side: {} for side in self.sides}
        for row, (node, side) in enumerate(
            zip(*self.assignments.select([0, 1]).to_pydict().values(), strict=True)
        ):
            rows[side][node] = row
        return rows

    def extended(self, later: Events | History) -> "Clustering":
        """With the nodes that are new in `later`. Each joins the cluster that its partners mostly meet.

        Its confidence is that cluster's share of the votes. One with no path to a known node stays out.
        """
        if not len(later):
            return self
        history = later if isinstance(later, History) else whole_dataset(later).history
        if history.nodes.bipartite == (self.sides == ["node"]):
            raise InputError(
                "Only one of these events and the clustered log is bipartite. Use the same graph."
            )
        nodes = named(history, np.arange(len(history.nodes)))
        rows = row_numbers(nodes, self.partners)
        cluster, confidence = (  # both 0 for a new node, whose row is -1
            np.pad(self.partners[name].to_numpy(), (0, 1))[rows] for name in ("cluster", "confidence")
        )
        cluster, confidence = _voted(history.log.ends, rows < 0, cluster, confidence, self.next_id)
        added = (rows < 0) & (confidence > 0)
        new = (
            nodes.append_column("cluster", [cluster]).append_column("confidence", [confidence]).filter(added)
        )
        members = new.filter(pc.is_in(new["side"], pa.array(self.sides)))
        return replace(
            self,
            assignments=pa.concat_tables([self.assignments, members]),
            partners=pa.concat_tables([self.partners, new]),
        )

    def without(self, name: str, side: str | None = None) -> "Clustering":
        """With no trace of the id, on that side or on any."""
        is_erased = pc.field("node") == name
        if side and self.sides != ["node"]:
            is_erased &= pc.field("side") == side
        else:
            side = None
        tables = {table: getattr(self, table).filter(~is_erased) for table in TABLES}
        return replace(self, **tables, report=without_node(self.report, name, side))


def _read(path: Path) -> pa.Table:
    """In batches: a column of lists takes several times its size while it is decoded."""
    with pq.ParquetFile(path) as file:
        return pa.Table.from_batches(file.iter_batches(ROWS_PER_GROUP), file.schema_arrow)


def _voted(
    ends: np.ndarray, is_new: np.ndarray, cluster: np.ndarray, confidence: np.ndarray, clusters: int
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the new nodes, ring by ring. A partner's vote weighs its own confidence, once however many events."""
    ends = ends[is_new[ends].any(1)]
    asking, voter = np.unique(np.concatenate([ends, ends[:, ::-1]]), axis=0).T
    for _ in range(HOPS):
        heard = is_new[asking] & (confidence[asking] == 0) & (confidence[voter] > 0)
        nodes, voters = asking[heard], voter[heard]
        best, votes = row_maxima(
            sparse.csr_array((confidence[voters], (nodes, cluster[voters])), (len(cluster), clusters))
        )
        cluster[nodes], confidence[nodes] = best[nodes], votes[nodes] / np.bincount(nodes)[nodes]
    return cluster, confidence

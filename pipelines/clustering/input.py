"""A log together with the nodes of it that are clustered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..events import NAME, VALUE, Events
from ..graph import Dataset, EventLog, History
from ..graph.vocabulary import SOURCE, TARGET
from ..prepare import prepare
from ..shortening import shortened
from .measures import row_maxima, tally
from .totals import Totals, node_totals
from .traffic import acting_roles

KEY = pa.schema({"node": pa.string(), "side": pa.string()})
SIDES = {"source": [SOURCE], "target": [TARGET], "both": [SOURCE, TARGET]}


def whole_dataset(events: Events) -> Dataset:
    """Every event counts in a clustering, whether or not it is one to predict."""
    if not len(events):
        raise InputError("There are no events to cluster. Give a log with at least one.")
    table = events.table.select([name for name in events.table.column_names if name != "goal"])
    if {"goal", VALUE} <= set(events.table.column_names):  # but only goal events are worth anything
        worth = table[VALUE].to_numpy() * events.table["goal"].to_numpy()
        table = table.set_column(table.column_names.index(VALUE), VALUE, [worth])
    return prepare(replace(events, table=table, goal=None))


def unsplit(dataset: Dataset) -> Dataset:
    """A prepared log with every event to train on. Its kinds and its scales of features stay as they are."""
    history, schema = dataset.history, dataset.schema
    log = history.log
    if not log.goal.all():
        history = History(
            replace(log, goal=np.ones(len(log), bool), value=log.value * log.goal),
            history.nodes,
            history.node_features,
            history.catalogue,
        )
    whole = {
        "trained_nodes": int(log.ends.max()) + 1,
        "trained_until": int(log.time[-1]),
        "span": max(int(log.time[-1]) - int(log.time[0]), schema.step),
    }
    return Dataset(history, schema.model_copy(update=whole), len(log), len(log))


def named(history: History, nodes: np.ndarray) -> pa.Table:
    return pa.table({"node": history.nodes.decode(nodes), "side": history.nodes.side_names(nodes)})


def row_numbers(nodes: pa.Table, among: pa.Table) -> np.ndarray:
    """For each (node, side), its row in `among`, or -1."""
    numbered = [
        table.select(["node", "side"]).cast(KEY).append_column(name, pa.array(np.arange(len(table))))
        for name, table in (("asked", nodes), ("found", among))
    ]
    matches = numbered[0].join(numbered[1], KEY.names, join_type="inner")
    rows = np.full(len(nodes), -1)
    rows[matches["asked"].to_numpy()] = matches["found"].to_numpy()
    return rows


@dataclass(frozen=True)
class ClusterInput:
    dataset: Dataset  # with every event to train on
    side: str
    node_table: pa.Table | None
    read_events: Callable[[], Events]  # slow, so only for what the dataset lacks

    @property
    def history(self) -> History:
        return self.dataset.history

    @property
    def log(self) -> EventLog:
        return self.history.log

    @property
    def sides(self) -> list[str]:
        """Those that are clustered."""
        if not self.dataset.schema.bipartite:
            return ["node"]
        return ["source", "target"] if self.side == "both" else [self.side]

    @property
    def roles(self) -> list[int]:
        return acting_roles(self.dataset.schema.graph, self.sides)

    @cached_property
    def members(self) -> np.ndarray:
        """The numbers of the clustered nodes. Everything "by member" is in this order."""
        known = self.history.known(len(self.history))
        if not self.dataset.schema.bipartite:
            return known
        return known[np.isin(self.history.nodes.sides[known], SIDES[self.side])]

    @cached_property
    def is_member(self) -> np.ndarray:
        return self.by_node(np.ones(len(self.members), bool))

    @cached_property
    def totals(self) -> Totals:
        return node_totals(self.history, self.dataset.schema.graph)

    @cached_property
    def listed_rows(self) -> np.ndarray:
        """By node: its row in the node table, or -1."""
        nodes = np.arange(len(self.history.nodes))
        if self.node_table is None:
            return np.full(len(nodes), -1)
        return row_numbers(named(self.history, nodes), self.node_table)

    def is_on(self, side: str) -> np.ndarray:
        """By node. Outside a bipartite log, all are on the side `node`."""
        return np.isin(self.history.nodes.sides, SIDES.get(side, SIDES["both"]))

    def entries(self, nodes: np.ndarray, **columns: np.ndarray) -> list[dict[str, Any]]:
        """Nodes as a report holds them: `node`, `side`, a short `name` that is the id where it has none, and more."""
        table, rows = named(self.history, nodes), self.listed_rows[nodes]
        names = table["node"]
        if self._names is not None:
            given = self._names.take(pa.array(rows, mask=rows < 0))
            names = pc.if_else(pc.fill_null(pc.not_equal(given, ""), False), given, names)
        shown = {"name": pa.array(map(shortened, names.to_pylist()), pa.string())}
        return pa.table({"node": table["node"], "side": table["side"]} | shown | columns).to_pylist()

    @cached_property
    def _names(self) -> pa.Array | None:
        if self.node_table is None or NAME not in self.node_table.column_names:
            return None
        return pc.utf8_trim_whitespace(self.node_table[NAME].combine_chunks().cast(pa.string()))

    def by_node(self, values: np.ndarray) -> np.ndarray:
        spread = np.zeros(len(self.history.nodes), values.dtype)
        spread[self.members] = values
        return spread

    def partner_clusters(self, labels: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """By node: the cluster that most of its events are with, and their share.

        Where only one side is clustered, its nodes meet no member, and stand for their own cluster.
        """
        ends = self.log.ends
        clusters = self.by_node(labels)[np.where(self.is_member[ends[:, ::-1]], ends[:, ::-1], ends)]
        votes = tally(ends.ravel(), clusters.ravel(), (len(self.is_member), k))
        best, most = row_maxima(votes)
        return best.astype(np.int32), most / np.maximum(votes.sum(1), 1)

"""A prepared log made without DuckDB, for hosts that have only what training needs."""

import numpy as np
import pyarrow as pa

from tidegraph.pipelines.clock import Clock
from tidegraph.pipelines.example import example_log
from tidegraph.pipelines.graph import Dataset, EventLog, History, Scaler, Schema, Vocabulary
from tidegraph.pipelines.graph.catalogue import Catalogue
from tidegraph.pipelines.graph.encoding import number_nodes


def generated_dataset(events: int, features: int = 0) -> Dataset:
    """The example log, split 70/15/15. With `features`, events and nodes get that many random ones, and names."""
    log, nodes, rng = example_log(events), Vocabulary(True), np.random.default_rng(0)
    ends = number_nodes(pa.table({"source": log["user"], "target": log["item"]}), nodes)
    time = log["time"].cast(pa.timestamp("ns")).cast(pa.int64()).to_numpy()
    train_stop, validation_stop = np.searchsorted(
        time, np.quantile(time, [0.7, 0.85], method="lower")
    ).tolist()
    span, trained_nodes = int(time[train_stop - 1] - time[0]), int(ends[:train_stop].max()) + 1
    scaler = Scaler(mean=(0,) * features, deviation=(1,) * features)
    schema = Schema(
        graph="bipartite",
        clock=Clock(),
        trained_nodes=trained_nodes,
        trained_until=int(time[validation_stop - 1]),
        span=span,
        gap=span // train_stop * trained_nodes // 2,
        step=span // train_stop,
        event_scaler=scaler,
        node_scaler=scaler,
        text_fields=("name",) if features else (),
    )
    of_events, of_nodes = (rng.standard_normal((rows, features), np.float32) for rows in (events, len(nodes)))
    kind, goal, value = np.zeros(events, np.int16), np.ones(events, bool), np.zeros(events, np.float32)
    columns = EventLog(ends, time, kind, goal, of_events, value)
    listed = np.arange(1, len(nodes) if features else 1)
    catalogue = Catalogue().updated(listed, {"name": pa.chunked_array([nodes.decode(listed)])})
    return Dataset(History(columns, nodes, of_nodes, catalogue), schema, train_stop, validation_stop)

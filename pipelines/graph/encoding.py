"""Turns the Arrow tables of `Events` into arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import grow
from .log import EventLog
from .schema import Schema
from .vocabulary import SOURCE, TARGET, UNKNOWN, Vocabulary


def feature_matrix(table: pa.Table | None) -> np.ndarray:
    if table is None or "features" not in table.column_names:
        return np.empty((0 if table is None else len(table), 0), np.float32)
    features = table["features"].combine_chunks()
    return features.flatten().to_numpy().reshape(len(table), features.type.list_size)


def encode_events(table: pa.Table, ends: np.ndarray, schema: Schema) -> EventLog:
    kind, goal = np.zeros(len(table), np.int16), np.ones(len(table), bool)
    if schema.kinds:
        kind += pc.index_in(table["kind"], pa.array(schema.kinds)).fill_null(-1).to_numpy() + 1
    if "goal" in table.column_names:
        goal = table["goal"].to_numpy()
    features = feature_matrix(table)[:, : schema.event_scaler.width]
    return EventLog(ends, table["time"].to_numpy(), kind, goal, schema.event_scaler(features))


def number_nodes(table: pa.Table, nodes: Vocabulary) -> np.ndarray:
    """The ends of later events, numbering the ids that are new in order of appearance."""
    ends = np.empty((len(table), 2), np.int32)
    for role, column in ((SOURCE, "source"), (TARGET, "target")):
        ids = table[column].combine_chunks().dictionary_encode()
        ends[:, role] = nodes.encode(ids.dictionary.to_pylist(), role)[ids.indices.to_numpy()]
    rows, roles = np.nonzero(ends == UNKNOWN)
    if len(rows):
        new = zip(table["source"].take(rows).to_pylist(), table["target"].take(rows).to_pylist(), strict=True)
        ends[rows, roles] = [
            nodes.add(pair[role], role) for pair, role in zip(new, roles.tolist(), strict=True)
        ]
    return ends


def add_node_features(
    features: np.ndarray, first_new: int, table: pa.Table | None, nodes: Vocabulary, schema: Schema
) -> np.ndarray:
    """Take in a node table. Nodes numbered below `first_new` keep their features, so the past stays as it was."""
    if table is None or not schema.node_scaler.width or "features" not in table.column_names:
        return features
    named = zip(table["node"].to_pylist(), table["side"].to_pylist(), strict=True)
    rows = np.array([nodes.add(name, TARGET if side == "target" else SOURCE) for name, side in named], int)
    features = grow(features, len(nodes))
    features[rows[rows >= first_new]] = schema.node_scaler(feature_matrix(table)[rows >= first_new])
    return features

"""Turns the Arrow tables of `Events` into arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..events import VALUE
from .arrays import feature_matrix
from .catalogue import text_of
from .history import History
from .log import EventLog
from .schema import Schema
from .vocabulary import SOURCE, TARGET, UNKNOWN, Vocabulary


def encode_events(table: pa.Table, ends: np.ndarray, schema: Schema) -> EventLog:
    kind, goal = np.zeros(len(table), np.int16), np.ones(len(table), bool)
    if schema.kinds:
        kind += pc.index_in(table["kind"], pa.array(schema.kinds)).fill_null(-1).to_numpy() + 1
    if "goal" in table.column_names:
        goal = table["goal"].to_numpy()
    features = feature_matrix(table)[:, : schema.event_scaler.width]
    value = table[VALUE].to_numpy() if VALUE in table.column_names else np.zeros(len(table), np.float32)
    return EventLog(ends, table["time"].to_numpy(), kind, goal, schema.event_scaler(features), value)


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


def listed_nodes(table: pa.Table, nodes: Vocabulary) -> np.ndarray:
    """The number of each row of a node table, or UNKNOWN."""
    numbers, is_target = np.zeros(len(table), np.int32), _is_target(table)
    for role, rows in ((SOURCE, ~is_target), (TARGET, is_target)):
        numbers[rows] = nodes.encode(table["node"].filter(rows).to_pylist(), role)
    return numbers


def add_node_table(history: History, table: pa.Table | None, schema: Schema) -> bool:
    """Its rows join or replace earlier ones. True if that changed the features of a node that was there before."""
    if table is None or table is history.last_node_table:
        return False
    history.last_node_table, before = table, len(history.nodes)
    history.directory = history.directory.updated(table)
    has_features = bool(schema.node_scaler.width) and "features" in table.column_names
    text = {name: column for name, column in text_of(table).items() if name in (schema.text_fields or ())}
    # A source's row is of use only for what it holds, and a target's also makes it a candidate.
    useful = pc.not_equal(table["side"], "source").to_numpy() & schema.has_catalogue | has_features
    for column in text.values():
        useful |= pc.not_equal(column, "").to_numpy()
    numbers = listed_nodes(table, history.nodes)
    new = np.flatnonzero(useful & (numbers == UNKNOWN))
    roles = np.where(_is_target(table), TARGET, SOURCE)[new].tolist()
    numbers[new] = list(map(history.nodes.add, table["node"].take(new).to_pylist(), roles))
    history.add_new_nodes()
    rows = useful | np.isin(numbers, history.catalogue.nodes)
    if schema.has_catalogue:
        given = {name: column.filter(rows) for name, column in text.items()}
        history.catalogue = history.catalogue.updated(numbers[rows], given)
    if not has_features:
        return False
    features, old = schema.node_scaler(feature_matrix(table)), numbers < before
    changed = not np.array_equal(history.node_features[numbers[old]], features[old])
    history.node_features[numbers] = features
    return changed


def _is_target(table: pa.Table) -> np.ndarray:
    return pc.equal(table["side"], "target").to_numpy()

"""From a log to a `Dataset`: node numbers, and the scales of the training events."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from ..clock import require_span
from ..errors import InputError
from ..events import VALUE
from ..graph import UNKNOWN, Dataset, History, Scaler, Schema, Vocabulary
from ..graph.arrays import feature_matrix
from ..graph.catalogue import text_fields
from ..graph.encoding import add_node_table, encode_events, listed_nodes
from ..ingest.event_file import EventSource, heading, open_log, read_columns
from .numbering import numbered

MOST_KINDS = 15  # rarer kinds share one code


def prepare(log: EventSource, horizon: int | None = None, earlier: Path | None = None) -> Dataset:
    """With every event to train on. `horizon` is the default one, which is otherwise inferred.

    `earlier` is as for `numbered`.
    """
    if not len(log):
        condition = heading(log).where
        raise InputError(
            f"No event meets the condition {condition!r}. Widen it, or clear it with --where ''."
            if condition
            else "There are no events. Give a log with at least one."
        )
    nodes, ends = numbered(log, earlier)
    schema = fit_schema(log, nodes, ends, len(log), len(log))
    schema = schema.model_copy(update={"horizon": horizon or schema.default_horizon})
    return Dataset.whole(encode(log, ends, nodes, schema), schema)


def fit_schema(
    log: EventSource, nodes: Vocabulary, ends: np.ndarray, train_stop: int, validation_stop: int
) -> Schema:
    events, table = heading(log), read_columns(log, "time", "features")
    times = table["time"].to_numpy()
    require_span(times[0], times[-1])
    trained_nodes = int(ends[:train_stop].max()) + 1
    with open_log(log) as db:
        db.register("training", pa.table({"source": ends[:train_stop, 0], "time": times[:train_stop]}))
        step = _typical_step(db) or events.clock.unit
        return Schema(
            graph=events.graph,
            clock=events.clock,
            trained_nodes=trained_nodes,
            trained_until=int(times[validation_stop - 1]),
            span=max(int(times[train_stop - 1]) - int(times[0]), step),
            gap=_typical_gap(db) or step,
            step=step,
            kinds=_commonest_kinds(db, train_stop) if "kind" in events.table.column_names else (),
            feature_names=events.feature_names,
            event_scaler=Scaler.fit(feature_matrix(table[:train_stop])),
            node_scaler=_node_scaler(events.nodes, nodes, trained_nodes),
            text_fields=text_fields(events.nodes),
        )


def encode(
    log: EventSource, ends: np.ndarray, nodes: Vocabulary, schema: Schema, cache: Path | None = None
) -> History:
    table = read_columns(log, "time", "kind", "features", "goal", VALUE)
    blank = np.zeros((len(nodes), schema.node_scaler.width), np.float32)
    history = History(encode_events(table, ends, schema), nodes, blank, cache=cache)
    add_node_table(history, heading(log).nodes, schema)
    return history


def history_under(schema: Schema, dataset: Dataset, log: EventSource) -> History:
    """The dataset's own history, unless this schema codes kinds or features otherwise."""
    coding = {"kinds", "event_scaler", "node_scaler", "text_fields"}
    if schema.model_dump(include=coding) == dataset.schema.model_dump(include=coding):
        return dataset.history
    history = dataset.history
    return encode(log, history.log.ends, history.nodes, schema, history.cache)


def _node_scaler(table: pa.Table | None, nodes: Vocabulary, trained_nodes: int) -> Scaler:
    features = feature_matrix(table)
    if table is None or not features.size:
        return Scaler.fit(features)
    numbers = listed_nodes(table, nodes)
    return Scaler.fit(features[(numbers != UNKNOWN) & (numbers < trained_nodes)])


def _typical_step(db: DuckDBPyConnection) -> int | None:
    steps = "SELECT time - lag(time) OVER (ORDER BY time) AS step FROM (SELECT DISTINCT time FROM training)"
    return db.execute(f"SELECT quantile_disc(step, 0.5) FROM ({steps})").fetchall()[0][0]


def _typical_gap(db: DuckDBPyConnection) -> int | None:
    gaps = "SELECT time - lag(time) OVER (PARTITION BY source ORDER BY time) AS gap FROM training"
    return db.execute(f"SELECT quantile_disc(gap, 0.5) FROM ({gaps}) WHERE gap > 0").fetchall()[0][0]


def _commonest_kinds(db: DuckDBPyConnection, stop: int) -> tuple[str, ...]:
    kinds = db.execute(
        """SELECT kind FROM log WHERE position < ? AND kind IS NOT NULL
           GROUP BY kind ORDER BY count(*) DESC, min(position) LIMIT ?""",
        [stop, MOST_KINDS],
    )
    return tuple(kind for (kind,) in kinds.fetchall())

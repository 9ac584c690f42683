"""From a log to a `Dataset`: node numbers, the split by time, and the scales of the training events."""

import numpy as np
from duckdb import DuckDBPyConnection

from ..clock import require_span
from ..errors import InputError
from ..graph import Dataset, History, Scaler, Schema, Vocabulary
from ..graph.encoding import add_node_features, encode_events, feature_matrix
from ..ingest.event_file import EventSource, heading, open_log, read_columns

EVENTS_PER_HELD_OUT_PART = 10
MOST_KINDS = 15  # rarer kinds share one code


def prepare(log: EventSource, validation: float = 0.15, test: float = 0.15) -> Dataset:
    """Number the nodes and keep the last `validation` and `test` shares of the events out of training."""
    events, table = heading(log), read_columns(log, "time", "kind", "features", "goal")
    times = table["time"].to_numpy()
    if len(times):
        require_span(times[0], times[-1])
    with open_log(log) as db:
        db.execute("CREATE TEMP TABLE times AS SELECT time, min(position) AS start FROM log GROUP BY time")
        train_stop, validation_stop = _split(db, len(log), validation, test)
        nodes, ends = _number_nodes(db, events.graph == "bipartite")
        step = _typical_step(db, train_stop) or events.clock.unit
        schema = Schema(
            graph=events.graph,
            clock=events.clock,
            trained_nodes=int(ends[:train_stop].max()) + 1,
            trained_until=int(times[validation_stop - 1]),
            span=max(int(times[train_stop - 1]) - int(times[0]), step),
            gap=_typical_gap(db, train_stop) or step,
            step=step,
            kinds=_commonest_kinds(db, train_stop) if "kind" in table.column_names else (),
            feature_names=events.feature_names,
            event_scaler=Scaler.fit(feature_matrix(table[:train_stop])),
            node_scaler=Scaler.fit(feature_matrix(events.nodes)),
        )
    blank = np.zeros((len(nodes), schema.node_scaler.width), np.float32)
    node_features = add_node_features(blank, 0, events.nodes, nodes, schema)
    history = History(encode_events(table, ends, schema), nodes, node_features)
    dataset = Dataset(history, schema, train_stop, validation_stop)
    _require_goals(dataset, events.goal)
    return dataset


def _split(db: DuckDBPyConnection, events: int, validation: float, test: float) -> tuple[int, int]:
    """Cut at the changes of time nearest to the shares, so that no timestamp is divided and no part is empty."""
    held_out = (validation > 0) + (test > 0)
    [(times,)] = db.execute("SELECT count(*) FROM times").fetchall()
    if times <= held_out or events < EVENTS_PER_HELD_OUT_PART * held_out:
        advice = "" if test or not validation else ", or set validation=0"
        raise InputError(
            f"The log is too short to split: it has {events} events at {times} distinct times, and needs at least "
            f"{max(EVENTS_PER_HELD_OUT_PART * held_out, 1)} events at {held_out + 1} times. Give a longer log{advice}."
        )

    def nearest_cut(share: float, parts_before: int, stop: int) -> int:
        [(cut,)] = db.execute(
            """SELECT start FROM (SELECT start FROM times WHERE start < $stop ORDER BY start OFFSET $parts)
               ORDER BY abs(start - $wanted), start LIMIT 1""",
            {"stop": stop, "parts": parts_before, "wanted": round(share * events)},
        ).fetchall()
        return cut

    validation_stop = nearest_cut(1 - test, held_out, events) if test else events
    return nearest_cut(
        1 - test - validation, 1, validation_stop
    ) if validation else validation_stop, validation_stop


def _number_nodes(db: DuckDBPyConnection, bipartite: bool) -> tuple[Vocabulary, np.ndarray]:
    db.execute(f"""
        CREATE TEMP TABLE nodes AS
        SELECT id, side, (row_number() OVER (ORDER BY min(slot)))::INTEGER AS node
        FROM (SELECT source AS id, 0 AS side, 2 * position AS slot FROM log
              UNION ALL SELECT target, {bipartite:d}, 2 * position + 1 FROM log)
        GROUP BY id, side;

        CREATE TEMP TABLE numbered AS
        SELECT position, time, s.node AS source, t.node AS target FROM log
        JOIN nodes s ON s.id = log.source AND s.side = 0
        JOIN nodes t ON t.id = log.target AND t.side = {bipartite:d}""")
    nodes = Vocabulary.from_table(
        db.sql("SELECT id, side FROM nodes ORDER BY node").to_arrow_table(), bipartite
    )
    ends = db.sql("SELECT source, target FROM numbered ORDER BY position").fetchnumpy()
    return nodes, np.column_stack([ends["source"], ends["target"]])


def _typical_step(db: DuckDBPyConnection, stop: int) -> int | None:
    steps = "SELECT time - lag(time) OVER (ORDER BY time) AS step FROM times WHERE start < ?"
    return db.execute(f"SELECT quantile_disc(step, 0.5) FROM ({steps})", [stop]).fetchall()[0][0]


def _typical_gap(db: DuckDBPyConnection, stop: int) -> int | None:
    gaps = "SELECT time - lag(time) OVER (PARTITION BY source ORDER BY time) AS gap FROM numbered WHERE position < ?"
    return db.execute(f"SELECT quantile_disc(gap, 0.5) FROM ({gaps}) WHERE gap > 0", [stop]).fetchall()[0][0]


def _commonest_kinds(db: DuckDBPyConnection, stop: int) -> tuple[str, ...]:
    kinds = db.execute(
        """SELECT kind FROM log WHERE position < ? AND kind IS NOT NULL
           GROUP BY kind ORDER BY count(*) DESC, min(position) LIMIT ?""",
        [stop, MOST_KINDS],
    )
    return tuple(kind for (kind,) in kinds.fetchall())


def _require_goals(dataset: Dataset, condition: str | None) -> None:
    parts = np.split(dataset.history.log.goal, [dataset.train_stop, dataset.validation_stop])
    for name, goals in zip(("training", "validation", "test"), parts, strict=True):
        if len(goals) and not goals.any():
            raise InputError(
                f"No {name} event meets the goal {condition!r}. Widen the goal, or give a longer log."
            )

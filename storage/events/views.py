"""The store as DuckDB sees it: three views, and figures about each ingest."""

from collections import defaultdict
from typing import Any

import duckdb
import numpy as np

from ...pipelines.clock import Clock
from ...pipelines.duck import connect, literal, name, parquet_files
from ...pipelines.events import NAME, OWN
from ...pipelines.ingest.assembly import own_columns
from ...pipelines.ingest.mapping import Mapping
from ...pipelines.ingest.parts import Part, PartStore
from .manifest import State

_NO_EVENTS = "SELECT '' AS source, '' AS target, NULL::TIMESTAMP AS time, '' AS kind LIMIT 0"
_NO_REJECTS = (
    "(SELECT '' AS file, 0 AS line, '' AS reason, '' AS source, '' AS target, '' AS \"row\" LIMIT 0)"
)
_GAPS_SHOWN = 3


def attach(state: State, part_store: PartStore, connection: duckdb.DuckDBPyConnection) -> None:
    alike = defaultdict(list)
    for part in state.parts:
        alike[part.columns].append(part)
    mapping = state.mapping or Mapping()
    own = own_columns(state.parts, mapping, vectors=True)
    events = " UNION ALL ".join(_select(parts, own, mapping, part_store) for parts in alike.values())
    rejects = (
        parquet_files(part_store.path(part.name) for part in state.rejects) if state.rejects else _NO_REJECTS
    )
    connection.execute(f"CREATE OR REPLACE VIEW events AS {events or _NO_EVENTS}")
    connection.execute(
        f'CREATE OR REPLACE VIEW rejected AS SELECT file, line, reason, source, target, "row" FROM {rejects}'
    )


def attach_nodes(state: State, part_store: PartStore, connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute(f"CREATE OR REPLACE VIEW nodes AS {_nodes(state, part_store, connection)}")


def attach_failing_nodes(cause: str, connection: duckdb.DuckDBPyConnection) -> None:
    """A damaged node table fails only the queries that read it."""
    connection.execute(
        f"CREATE OR REPLACE VIEW nodes AS SELECT '' AS node, '' AS side, '' AS name WHERE error({literal(cause)})"
    )


def _nodes(state: State, part_store: PartStore, db: duckdb.DuckDBPyConnection) -> str:
    """Every id that has an event or a row in the node table, with that row's name and own columns."""
    mapping = state.mapping or Mapping()
    sides = {end: end if mapping.settings.graph == "bipartite" else "node" for end in ("source", "target")}
    ids = " UNION ".join(f"SELECT {end} AS node, '{side}' AS side FROM events" for end, side in sides.items())
    if state.node_table is None:
        return f"SELECT *, NULL::VARCHAR AS name FROM ({ids})"
    table = parquet_files([part_store.path(state.node_table.name)])
    stored = db.sql(f"FROM {table}").columns
    columns = {NAME: f"trim({NAME})" if NAME in stored else "NULL::VARCHAR"}
    for column in stored:
        if column.startswith(OWN) and column != OWN:
            columns.setdefault(column.removeprefix(OWN), name(column))
    shown = ", ".join(f"nullif({value}, '') AS {name(column)}" for column, value in columns.items())
    unlisted = f"FROM ({ids}) ANTI JOIN {table} USING (node, side)"
    return f"SELECT node, side, {shown} FROM {table} UNION ALL BY NAME {unlisted}"


def _select(parts: list[Part], own: dict[str, str], mapping: Mapping, part_store: PartStore) -> str:
    def column(written: object) -> str:
        stored = parts[0].stored_name(written) if written else None
        return f"nullif({name(stored)}, '')" if stored else "NULL::VARCHAR"

    clock = mapping.clock
    time = (
        "make_timestamp(time // 1000)"
        if clock.calendar
        else f"time // {clock.unit} + time % {clock.unit} / {clock.unit}"
    )
    columns = ["source", "target", f"{time} AS time", f"trim({column(mapping.settings.kind)}) AS kind"]
    columns += [f"{column(written)} AS {name(shown)}" for shown, written in own.items()]
    return f"SELECT {', '.join(columns)} FROM {parquet_files(part_store.path(part.name) for part in parts)}"


def history(state: State, part_store: PartStore) -> list[dict[str, Any]]:
    """Times, gaps and repeated pairs are those of the events that are still stored."""
    clock = (state.mapping or Mapping()).clock
    new_pairs, figures = _new_pairs(state, part_store), []
    by_ingest = defaultdict(list)
    for part in state.parts:
        by_ingest[part.ingest].append(part)
    times = {
        number: _distinct([part_store.read(part, ["time"])["time"] for part in parts])
        for number, parts in by_ingest.items()
    }
    gaps = _gaps(_distinct(list(times.values())))
    for record in state.ingests:
        ticks, rows = times.get(record.number), sum(part.rows for part in by_ingest[record.number])
        figure: dict[str, Any] = record.model_dump() | {
            "first": None,
            "last": None,
            "repeated_pair_share": None,
            "gaps": [],
        }
        if ticks is not None:
            figure["first"], figure["last"] = clock.written(ticks[0]), clock.written(ticks[-1])
            figure["repeated_pair_share"] = 1 - new_pairs.get(record.number, 0) / rows
            ends_here = ticks[np.searchsorted(ticks, gaps[:, 1]) % len(ticks)] == gaps[:, 1]
            figure["gaps"] = [_gap(start, end, clock) for start, end in gaps[ends_here][:_GAPS_SHOWN]]
        figures.append(figure)
    return figures


def _distinct(arrays: list[Any]) -> np.ndarray:
    """Sorted. np.unique hashes, which takes many times longer."""
    ticks = np.sort(np.concatenate([np.zeros(0, np.int64), *arrays]))
    return ticks[np.diff(ticks, prepend=ticks[:1] - 1) != 0]


def _new_pairs(state: State, part_store: PartStore) -> dict[int, int]:
    """How many pairs each ingest was the first to bring."""
    if not state.parts or state.mapping is None:
        return {}
    undirected = state.mapping.settings.graph == "undirected"
    pair = "least(source, target), greatest(source, target)" if undirected else "source, target"
    with connect() as connection:
        return dict(
            connection.sql(
                f"""SELECT ingest, count(*) FROM (
                        SELECT min({[part.ingest for part in state.parts]}[file_index::INT + 1]) AS ingest
                        FROM {parquet_files(part_store.path(part.name) for part in state.parts)} GROUP BY hash({pair})
                    ) GROUP BY ingest"""
            ).fetchall()
        )


def _gaps(ticks: np.ndarray) -> np.ndarray:
    """Silences, longest first, that are four times as long as the usual ones, in which 90% of the time passes.

    Nights and weekends are part of a log's rhythm, and set that length. One long outage must not, so
    the longest few silences are left out of it.
    """
    lengths = np.diff(ticks)
    order = np.argsort(lengths, kind="stable")
    ordinary = lengths[order[: len(order) - min(_GAPS_SHOWN, len(order) // 4)]]
    if not len(ordinary):
        return np.zeros((0, 2), np.int64)
    elapsed = np.cumsum(ordinary)
    usual = ordinary[np.searchsorted(elapsed, elapsed[-1] * 0.9)]
    long = order[lengths[order] > 4.0 * usual][::-1]
    return np.stack([ticks[long], ticks[long + 1]], axis=1)


def _gap(start: int, end: int, clock: Clock) -> dict[str, Any]:
    return {
        "start": clock.written(start),
        "end": clock.written(end),
        "length": clock.spoken(int(end - start)),
    }

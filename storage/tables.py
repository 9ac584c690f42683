"""The published Parquet tables. Columns may be added, but dashboards rely on those that are here."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..pipelines.clock import Clock
from ..pipelines.duck import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from .entries import Entry

TEXT, COUNT, REAL, FLAG, MOMENT = pa.string(), pa.int64(), pa.float32(), pa.bool_(), pa.timestamp("us", "UTC")
STAMP = {"run_id": TEXT, "version": COUNT, "as_of": MOMENT}
RECOMMENDATION = {
    "source": TEXT,
    "rank": pa.int32(),
    "target": TEXT,
    "score": REAL,
    "reason": TEXT,
    **STAMP,
    "probability": REAL,
    "name": TEXT,
    "source_name": TEXT,
}
COLUMNS = {
    "recommendations": RECOMMENDATION,
    "lists": {"list": TEXT, **RECOMMENDATION},
    "related": {
        "target": TEXT,
        "rank": pa.int32(),
        "related": TEXT,
        "score": REAL,
        "known": FLAG,
        "name": TEXT,
        "target_name": TEXT,
        **STAMP,
    },
    "forecasts": {"source": TEXT, "probability": REAL, "events": REAL, "value": REAL, "name": TEXT, **STAMP},
    "nodes": {"node": TEXT, "side": TEXT, "name": TEXT, **STAMP},
    "clusters": {
        "node": TEXT,
        "side": TEXT,
        "cluster": pa.int32(),
        "confidence": REAL,
        **STAMP,
        "name": TEXT,
        "cluster_name": TEXT,
        "events": COUNT,
        "value": pa.float64(),
    },
    "embeddings": {"node": TEXT, "side": TEXT, "embedding": pa.list_(REAL), **STAMP, "name": TEXT},
    "metrics": {**STAMP, "scorer": TEXT, "metric": TEXT, "value": pa.float64()},
    "runs": {
        **STAMP,
        "published_at": MOMENT,
        "action": TEXT,
        "model": TEXT,
        "promoted": FLAG,
        "champion": COUNT,
        "champion_model": TEXT,
        "weights_of": COUNT,
        "pinned": FLAG,
        "reason": TEXT,
        "events": COUNT,
        "nodes": COUNT,
        "added": COUNT,
        "trained": FLAG,
        "flow_run_id": TEXT,
    },
}


def write_tables(
    folder: Path, answers: Mapping[str, Iterable[pa.Table]], entries: "list[Entry]", clock: Clock
) -> None:
    """`answers` are the champion's tables, by name and in parts; `entries` make `runs` and `metrics`."""
    runs: list[dict[str, Any]] = [
        entry.model_dump() | {"as_of": _as_of(entry.as_of, clock)} for entry in entries
    ]
    metrics = [
        run | {"scorer": scorer, "metric": metric, "value": value}
        for run in runs
        for scorer, values in run["scores"].items()
        for metric, value in values.items()
    ]
    stamp = runs[-1] | {"version": entries[-1].champion}
    for name in COLUMNS:
        schema = _schema(name, clock.calendar)
        # Reals seldom repeat, and trying a dictionary on them would double the time.
        repeating = [field.name for field in schema if field.type not in (REAL, pa.list_(REAL))]
        with pq.ParquetWriter(table_path(folder, name), schema, use_dictionary=repeating) as writer:
            if rows := {"runs": runs, "metrics": metrics}.get(name):
                writer.write_table(pa.Table.from_pylist(rows, schema))
            for part in answers.get(name, ()):
                writer.write_table(_stamped(part, stamp, schema), row_group_size=100_000)


def table_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.parquet"


def attach(connection: "DuckDBPyConnection", folder: Path) -> None:
    """A view of each table but `nodes`, which the store has more of. What the release lacks is empty, or null."""
    for name in COLUMNS.keys() - {"nodes"}:
        empty = connection.from_arrow(_schema(name, True).empty_table())
        if not (path := table_path(folder, name)).exists():
            empty.create(name)
            continue
        pattern = "".join(f"[{sign}]" if sign in "*?[" else sign for sign in str(path))
        stored = connection.sql(f"FROM read_parquet({literal(pattern)}, hive_partitioning = false)")
        columns = zip(empty.columns, empty.types, strict=True)
        added = [f"NULL::{kind} AS {column}" for column, kind in columns if column not in stored.columns]
        stored.project(", ".join(["*", *added])).create_view(name)


def _schema(name: str, calendar: bool) -> pa.Schema:
    return pa.schema(COLUMNS[name] | {"as_of": MOMENT if calendar else pa.float64()})


def _as_of(ticks: int, clock: Clock) -> float:
    return ticks // 1000 if clock.calendar else ticks / clock.unit


def _stamped(table: pa.Table, stamp: Mapping[str, Any], schema: pa.Schema) -> pa.Table:
    """A column that the model has nothing for is null."""
    values = {name: stamp[name] for name in STAMP}
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names
        else pa.repeat(pa.scalar(values.get(field.name), field.type), len(table))
        for field in schema
    ]
    return pa.table(columns, schema=schema)

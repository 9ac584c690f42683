"""Read a log into memory."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ..clock import Clock
from ..duck import connect, name
from ..errors import InputError
from ..events import Events
from .conditions import select
from .settings import LogSettings


def read_events(
    log: Any, *, where: str | None = None, goal: str | None = None, **log_settings: Any
) -> Events:
    settings = LogSettings.parse(log_settings)
    table = _table(log)

    def column(given: Any) -> str:
        if str(given) in table.column_names:
            return name(str(given))
        if str(given).isdigit():
            return name(table.column_names[int(given) - 1])
        raise InputError(f"No column {given!r} among {table.column_names}.")

    with connect() as connection:
        rows = connection.from_arrow(table)
        time = column(settings.time or "time")
        largest = rows.aggregate(f"max(try_cast({time}::VARCHAR AS DOUBLE))").fetchall()[0][0]
        unit = 10**6 if (largest or 0) > 1e11 else 10**9
        clock = Clock(largest is None or largest > 1e8 or settings.time_unit == "s", unit)
        ticks = (
            f"epoch_ns({time}::TIMESTAMPTZ)"
            if largest is None
            else f"{time}::VARCHAR::DECIMAL(28, 9) * {unit}"
        )
        columns = [
            rf"regexp_replace({column(given or role)}::VARCHAR, '\.0$', '') AS {role}"
            for role, given in (("source", settings.source), ("target", settings.target))
        ]
        columns.append(f"({ticks})::BIGINT AS time")
        if settings.kind:
            columns.append(f"{column(settings.kind)}::VARCHAR AS kind")
        if settings.features:
            values = ", ".join(map(column, settings.features))
            columns.append(f"[{values}]::FLOAT[{len(settings.features)}] AS features")
        reserved = ("source", "target", "time", "kind", "features", "goal")
        columns += [name(other) for other in table.column_names if other.lower() not in reserved]
        events = rows.project(", ".join(columns)).filter("source <> '' AND target <> ''").to_arrow_table()
    names = tuple(map(str, settings.features))
    return select(Events(events.sort_by("time"), settings.graph or "directed", clock, names), where, goal)


def _table(log: Any) -> pa.Table:
    if not isinstance(log, str | Path):
        return pa.table(log)
    if Path(log).is_dir():
        return pa.concat_tables(map(_table, sorted(Path(log).iterdir())), promote_options="permissive")
    if str(log).endswith(".parquet"):
        return pa.table(pd.read_parquet(log))
    first = pd.read_csv(log, sep="\0", header=None, nrows=1).iloc[0, 0]
    separator = next((mark for mark in ("::", ",", ";", "\t") if mark in first), " ")
    header = 0 if any(letter.isalpha() for letter in first) else None
    frame = pd.read_csv(log, sep=separator, header=header, dtype=str)
    if header is None:
        frame.columns = [f"column{number + 1}" for number in frame.columns]
    return pa.table(frame)

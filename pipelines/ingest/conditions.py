"""Users' SQL conditions on the log's own columns."""

from dataclasses import replace

import duckdb

from ..duck import connect
from ..errors import SettingsError
from ..events import Events


def select(events: Events, where: str | None = None, goal: str | None = None) -> Events:
    if where and where != events.where:
        events = replace(events, table=events.table.filter(_holds(events, where)), where=where)
    if goal and goal != events.goal:
        table = events.table.drop_columns(["goal"] if events.goal else [])
        events = replace(events, table=table.append_column("goal", _holds(events, goal)), goal=goal)
    return events


def _holds(events: Events, condition: str) -> object:
    with connect() as connection:
        connection.execute("SET enable_external_access = false")
        try:
            rows = connection.from_arrow(events.table).project(f"coalesce(({condition}), false)")
            return rows.to_arrow_table()[0]
        except duckdb.Error as error:
            raise SettingsError(f"Cannot apply the condition {condition!r}: {error}") from None

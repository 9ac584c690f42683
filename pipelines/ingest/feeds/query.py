"""A query on a database, read from a watermark on."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from ...clock import DAY, SECOND, Clock
from ...duck import literal, name
from ...errors import InputError, SettingsError
from ..cells import as_text
from ..credentials import redact, without_password
from ..names import find
from ..settings import LogSettings, option
from ..times import UNITS
from .adbc import POSTGRES, SQLITE, connected, database_errors, driver_of, fetch, sqlite_path
from .feed import Cursor, Feed, gathered

OVERLAP = "7d"


class Query(Feed):
    """The rows before the watermark are only counted. If they have become more, all are read again."""

    def __init__(self, url: str) -> None:
        self._driver = driver_of(url)
        self._url = f"sqlite:///{sqlite_path(url).absolute()}" if self._driver == SQLITE else url
        self.name, self._selected = redact(self._url), ""
        self._connection: Any = None  # one for the whole ingest, so that it counts the rows that it reads
        self._condition = ""

    @property
    def export(self) -> str:
        return without_password(self._url) + self._selected

    def resume(self, cursor: Cursor | None, settings: LogSettings, stack: ExitStack) -> bool:
        rows = self._rows(settings)
        self._connection = stack.enter_context(connected(self._url))
        self._selected = rows
        # Another watermark may part the rows of one time, so they could not be told from changed ones.
        self.update = None if settings.watermark else "revise"
        with database_errors(self._url):
            columns = self._schema(self._connection, rows).names
            if settings.watermark and not find(settings.watermark, columns):
                raise InputError(
                    f"The query has no watermark {settings.watermark!r}. Choose from: {', '.join(columns)}."
                )
            if cursor is None or columns.count(cursor.column) != 1:
                return True
            inside, outside = self._counts(rows, cursor)
        if outside > cursor.outside:
            self.notes = (
                f"Read all of {self.name} again, since it has gained {outside - cursor.outside:,} rows without "
                f"{_condition(cursor)}. A longer {option('overlap', 'LENGTH')} would spare that.",
            )
            return True
        self._condition = f" WHERE {_condition(cursor)}"
        return inside > 0

    def batches(self, settings: LogSettings) -> Iterator[pa.Table]:
        rows = self._rows(settings)
        opened = nullcontext(self._connection) if self._connection else connected(self._url)
        with opened as connection, database_errors(self._url), connection.cursor() as cursor:
            cursor.execute(
                self._select(f"SELECT * FROM {rows}{self._condition}", self._schema(connection, rows))
            )
            yield from gathered(cursor.fetch_record_batch())

    def cursor(self, settings: LogSettings, newest: int) -> Cursor | None:
        rows = self._rows(settings)
        with database_errors(self._url):
            schema = self._schema(self._connection, rows)
            wanted = str(settings.time).split("+")[0] if settings.watermark is None else settings.watermark
            if not wanted or (column := find(wanted, schema.names)) is None:
                return None
            kind = schema.field(column).type
            if settings.watermark is None:
                is_typed = pa.types.is_temporal(kind)
                since = _since_time(newest, LogSettings(overlap=settings.overlap) if is_typed else settings)
            else:
                latest = fetch(self._connection, f"SELECT max({name(column)}) FROM {rows}")[0]
                since = _since_value(as_text(latest)[0].as_py(), settings.overlap)
            if since is None:
                return None
            is_quoted = isinstance(since, date) or pa.types.is_string(kind)
            cursor = Cursor(column=column, since=literal(since) if is_quoted else f"{since:f}")
            return cursor.model_copy(update={"outside": self._counts(rows, cursor)[1]})

    def _rows(self, settings: LogSettings) -> str:
        if not settings.query:
            raise SettingsError(
                f"Reading {self.name} takes a query, as in {option('query', 'SELECT * FROM clicks')}."
            )
        return f"({settings.query.strip().rstrip(';')}\n) AS events"

    def _schema(self, connection: Any, rows: str) -> pa.Schema:
        return fetch(connection, f"SELECT * FROM {rows} LIMIT 0").schema

    def _counts(self, rows: str, cursor: Cursor) -> tuple[int, int]:
        counts = f"SELECT count(CASE WHEN {_condition(cursor)} THEN 1 END), count(*) FROM {rows}"
        inside, total = (int(column[0].as_py()) for column in fetch(self._connection, counts).columns)
        return inside, total - inside

    def _select(self, query: str, schema: pa.Schema) -> str:
        """With text in place of what the driver would garble."""
        if (
            self._driver == SQLITE
        ):  # a column may mix types, and the driver then rounds its numbers to seven digits
            text = (
                "CASE typeof({0}) WHEN 'null' THEN '' WHEN 'real' THEN quote({0}) WHEN 'blob' THEN lower(hex({0})) "
                "ELSE CAST({0} AS TEXT) END AS {0}"
            )
            return f"SELECT {', '.join(text.format(name(column)) for column in schema.names)} FROM ({query})"
        if self._driver == POSTGRES:
            columns = (
                f"c{number}{_cast(field)} AS {name(field.name)}" for number, field in enumerate(schema)
            )
            numbers = ", ".join(f"c{number}" for number in range(len(schema)))
            return f"SELECT {', '.join(columns)} FROM ({query}) AS numbered({numbers})"
        return query


def _cast(field: pa.Field) -> str:
    """PostgreSQL's driver gives money in cents, and types that it does not know as their raw bytes."""
    kind = (field.metadata or {}).get(b"POSTGRESQL:type")
    if kind == b"money":
        return "::numeric"
    is_unknown = isinstance(field.type, pa.BaseExtensionType) or pa.types.is_struct(field.type)
    return "::text" if is_unknown and kind != b"numeric" else ""


def _condition(cursor: Cursor) -> str:
    return f"{name(cursor.column)} >= {cursor.since}"


def _since_time(newest: int, settings: LogSettings) -> date | Decimal | None:
    """None where the column does not order as its times do."""
    unit = settings.time_unit
    if settings.time_format or settings.day_first is not None or unit not in (None, *UNITS):
        return None
    clock = Clock(unit != "steps", UNITS[unit or "s"])
    overlap = clock.duration(settings.overlap or (OVERLAP if clock.calendar else 0))
    ticks = (min(newest, time.time_ns()) if clock.calendar else newest) - overlap
    if unit:
        return Decimal(ticks // clock.unit)
    # A whole day compares alike with dates, timestamps and ISO text. One more allows for the server's zone.
    return datetime.fromtimestamp((ticks - DAY) // SECOND, UTC).date()


def _since_value(latest: str, overlap: str | None) -> date | Decimal | None:
    """For a watermark of its own: a time of loading, or a serial number."""
    try:
        if latest.replace(".", "", 1).lstrip("-").isdecimal():
            return Decimal(latest) - Decimal(Clock(calendar=False).duration(overlap or 0)) / SECOND
        return _since_time(Clock().ticks(latest), LogSettings(overlap=overlap))
    except InputError:
        return None

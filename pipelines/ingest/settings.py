"""How a log is to be read. Whatever is left out is inferred where the log settles it."""

import codecs
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from ..settings import Settings

Column = str | int  # a name, or a position from 1
TimeUnit = Literal["ns", "us", "ms", "s", "m", "h", "d", "excel", "steps"]


class LogSettings(Settings):
    source: Column | None = Field(None, description="The column of who acts: a name, or a position from 1.")
    target: Column | None = Field(None, description="The column of what is acted on.")
    time: Column | None = Field(None, description="The column of when.")
    graph: Literal["directed", "undirected", "bipartite"] | None = Field(
        None,
        description="bipartite when sources and targets are different things, else directed or undirected.",
    )
    kind: Column | None = Field(None, description="The column of the kind of event, such as click or order.")
    features: tuple[Column, ...] = Field((), description="Numeric columns for the model to use.")
    event_id: Column | None = Field(None, description="A column that identifies an event across files.")
    time_unit: TimeUnit | None = Field(
        None,
        description="What numeric times count: ns, us, ms, s, m, h or d since 1970, excel days, or steps.",
    )
    timezone: str = Field("UTC", description="The zone of times written without an offset.")
    day_first: bool | None = Field(None, description="Whether 01/02/2024 is the first of February.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of numbers.")
    separator: str | None = Field(None, min_length=1, max_length=4, description="What separates columns.")
    header: bool | None = Field(None, description="Whether text files and sheets name their columns.")
    encoding: str = Field("utf-8", description="The encoding of text files, such as cp1252 or utf-16.")
    sheet: str | None = Field(None, description="The sheet to read in xlsx files.")
    query: str | None = Field(None, description="The SELECT to run when the log is a DuckDB database file.")
    nodes: Any = Field(None, description="A table of nodes, with display names and features.")
    node_features: tuple[str, ...] = Field((), description="Numeric columns of the node table to use.")
    max_rejected: float = Field(0.01, ge=0, le=1, description="The share of bad rows that stops an ingest.")

    @field_validator("features", "node_features", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [part.strip() for part in value.split(",") if part.strip()]
        return () if value is None else [value] if isinstance(value, int) else value

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, value: str) -> str:
        try:
            ZoneInfo(value)
        except (KeyError, ValueError, OSError):
            raise ValueError("name a zone such as UTC or Europe/Berlin") from None
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "".encode(value)
        except LookupError:
            raise ValueError("name an encoding such as utf-8, cp1252 or utf-16") from None
        return codecs.lookup(value).name

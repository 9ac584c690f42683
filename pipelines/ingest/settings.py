"""How a log is to be read. Whatever is left out is inferred where the log settles it."""

import codecs
import re
import shlex
import string
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationInfo, field_validator

from ..settings import Settings

Column = str | int  # a name, or a position from 1
TimeUnit = Literal["ns", "us", "ms", "s", "m", "h", "d", "excel", "yyyymmdd", "steps"]
FLAGS = ("source", "target", "time", "graph", "kind", "features", "time_unit")


def option(setting: str, value: object) -> str:
    """How the command line spells a setting, for messages."""
    value = shlex.quote(str(value).lower() if isinstance(value, bool) else str(value))
    return f"--{setting.replace('_', '-')} {value}" if setting in FLAGS else f"--set {setting}={value}"


def _optional(description: str, **rules: Any) -> Any:
    return Field(default=None, description=description, **rules)


class LogSettings(Settings):
    """None means not given: a workspace then uses what it remembers, or else the log decides."""

    source: Column | None = _optional("The column of who acts: a name, or a position from 1.")
    target: Column | None = _optional("The column of what is acted on.")
    time: Column | None = _optional("The column of when. Write day+clock to join two columns.")
    graph: Literal["directed", "undirected", "bipartite"] | None = _optional(
        "bipartite when sources and targets are different things, otherwise directed or undirected."
    )
    kind: Column | None = _optional('The column of the kind of event, such as click or order; "" for none.')
    features: tuple[Column, ...] | None = _optional("Numeric columns for the model to use.")
    event_id: Column | None = _optional("A column that tells which rows are the same event.")
    anonymous: tuple[str, ...] | None = _optional("Ids that stand for nobody, such as guest.")
    split: str | None = _optional('What separates several ids in one cell; "" if nothing does.')
    fill_down: bool | tuple[str, ...] | None = _optional(
        "Columns that a row takes from the one above when it has none of them; true for who, when and kind."
    )
    one_export: bool | None = _optional("Whether equal rows in different files are separate events.")
    time_format: str | None = _optional("How times are written, in strptime's codes.")
    time_unit: TimeUnit | None = _optional(
        "What numeric times count: ns, us, ms, s, m, h or d since 1970, excel, yyyymmdd or steps."
    )
    timezone: str | None = _optional("The zone of times written without an offset; UTC unless given.")
    day_first: bool | None = _optional("Whether 01/02/2024 is the first of February.")
    keep_outliers: bool | None = _optional("Keep times in the future or far outside the rest.")
    decimal: Literal[".", ","] | None = _optional("The decimal mark of numbers written as text.")
    separator: str | None = _optional("What separates the columns of text.", min_length=1, max_length=4)
    quote: str | None = _optional('What encloses a value in delimited text; "none" if nothing does.')
    escape: str | None = _optional("What precedes a quote inside a value, if that is not doubled.")
    header: bool | None = _optional("Whether text files and sheets name their columns.")
    encoding: str = Field(default="utf-8", description="The encoding of text, such as cp1252 or utf-16.")
    sheet: str | None = _optional("The sheet to read in xlsx files.")
    query: str | None = _optional("The SELECT to run when the log is a database.")
    watermark: str | None = _optional(
        'The column by which a query is read on each night: the time unless given, "" for none.'
    )
    overlap: str | None = _optional(
        "How far before the watermark to look for late rows; 7d unless given.", coerce_numbers_to_str=True
    )
    nodes: Any = _optional("A table of nodes, with display names, text and features.")
    node_query: str | None = _optional("The SELECT to run when the node table is in a database.")
    node_features: tuple[str, ...] | None = _optional("Numeric columns of the node table to use.")
    node_text: tuple[str, ...] | None = _optional(
        "Columns of the node table that hold text or categories; the display name unless given."
    )
    checks: Any = _optional("A pandera schema of your own for the events, as FILE.py:NAME or MODULE:NAME.")
    node_checks: Any = _optional("The same for the node table.")
    max_rejected: float = Field(default=0.01, ge=0, le=1, description="The share of bad rows to tolerate.")

    @field_validator("features", "node_features", "node_text", "anonymous", "fill_down", mode="before")
    @classmethod
    def _listed(cls, value: Any, field: ValidationInfo) -> Any:
        if str(value).lower() in ("true", "false") and field.field_name == "fill_down":
            return value
        if isinstance(value, str | int):
            value = [part.strip() for part in str(value).split(",") if part.strip()]
        return [str(item) for item in value] if isinstance(value, list | tuple) else value

    @field_validator("separator", mode="before")
    @classmethod
    def _spelled_out(cls, value: Any) -> Any:
        if isinstance(value, str) and set(value) & set('"\r\n'):
            raise ValueError("quotes and line ends cannot separate columns")
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value) if isinstance(value, str) else value

    @field_validator("quote", "escape")
    @classmethod
    def _one_sign(cls, value: str | None) -> str | None:
        if value and value != "none" and not (len(value) == 1 and value in string.punctuation):
            raise ValueError("give one punctuation mark, or none")
        return "" if value == "none" else value

    @field_validator("time_format")
    @classmethod
    def _with_year(cls, value: str | None) -> str | None:
        if value and not re.search(r"%-?[yYGcx]", value):
            raise ValueError("write the year as %Y or %y; times without one cannot be placed")
        return value

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, value: str | None) -> str | None:
        try:
            ZoneInfo("UTC" if value is None else value)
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

"""Users' SQL on the log's own columns, or on the node table's.

Those columns are text. How the condition uses one decides whether it is read as numbers, never what it
happens to hold, so every part of a log is treated alike.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clock import Clock
from ..duck import connect, literal
from ..errors import SettingsError
from ..events import MARK, VALUE, WRITTEN, Events
from .cells import BLANKS, among, as_text, numbers
from .names import find

Node = dict[str, Any]  # of DuckDB's syntax tree
ARITHMETIC = {
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "**",
    "^",
    "abs",
    "round",
    "floor",
    "ceil",
    "sqrt",
    "ln",
    "log",
    "pow",
}
ALIKE = {"least", "greatest", "nullif", "ifnull"}
_EQUALITIES = ("EQUAL", "NOTEQUAL", "IN", "NOT_IN", "DISTINCT_FROM", "NOT_DISTINCT_FROM")
_NUMBER_TYPES = ("INT", "DOUBLE", "FLOAT", "DECIMAL", "NUMERIC", "REAL")
_REFUSED = ("SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE")


def select(
    events: Events, where: str | None = None, goal: str | None = None, value: str | None = None
) -> Events:
    """Keep the rows that meet `where`, mark those that meet `goal`, and work out each one's `value`."""
    if where and where != events.where and not (events.where or "").endswith(f" AND ({where})"):
        applied = f"({events.where}) AND ({where})" if events.where else where
        events = replace(events, table=events.table.filter(_rows_of(events).meet(where)), where=applied)
    if goal and goal != events.goal:
        events = _without(events, "goal")
        table = events.table.append_column("goal", _rows_of(events).meet(goal))
        events = replace(events, table=table, goal=goal)
    if value and value != events.value:
        events = _without(events, VALUE)
        table = events.table.append_column(VALUE, pa.array(_rows_of(events).amounts(value)))
        events = replace(events, table=table, value=value)
    return events


def _rows_of(events: Events) -> "Rows":
    advice = "Write SQL on the log's columns, such as Quantity > 0 or kind = 'order'."
    return Rows(events.table, events.clock, advice)


def _without(events: Events, column: str) -> Events:
    return replace(events, table=events.table.drop_columns({column} & set(events.table.column_names)))


class Rows:
    """A table to ask. With `functions`, an expression may call only those. Columns are converted once."""

    def __init__(
        self, table: pa.Table, clock: Clock, advice: str, functions: Collection[str] | None = None
    ) -> None:
        self._table, self._advice, self._functions = table, advice, functions
        self._columns = _Columns(table, clock)
        self._db = connect()
        self._db.execute(f"SET TimeZone = {literal(clock.zone)}; SET enable_external_access = false")

    def meet(self, condition: str) -> pa.ChunkedArray:
        with _explained(f"Cannot apply the condition {condition!r}", self._advice):
            return self._evaluate(condition, None, "BOOLEAN").fill_null(False)

    def amounts(self, expression: str) -> np.ndarray:
        """A row whose result is blank, or no finite number, is worth 0."""
        advice = "Write SQL on the log's columns that gives a number, such as Quantity * UnitPrice."
        with _explained(f"Cannot work out the value {expression!r}", advice), np.errstate(over="ignore"):
            values = self._evaluate(expression, "number", "DOUBLE").to_numpy().astype(np.float32)
        return np.nan_to_num(values, posinf=0, neginf=0)

    def _evaluate(self, expression: str, use: str | None, kind: str) -> pa.ChunkedArray:
        tree, binder = _parse(expression, self._db), _Binder(self._columns, self._functions)
        binder.bind(tree["statements"][0]["node"]["select_list"][0], use)
        bound = self._db.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0]
        self._db.register("rows", pa.table({"position": np.arange(len(self._table))} | binder.bound))
        # Selecting the position beside it makes DuckDB refuse an aggregate.
        result = self._db.sql(f"SELECT result::{kind} FROM ({bound} AS result, position FROM rows)")
        if len(answers := result.to_arrow_table()[0]) != len(self._table):
            raise SettingsError("it must give one answer a row")
        return answers


@contextmanager
def _explained(failure: str, advice: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, SettingsError, RecursionError) as error:
        cause = str(error).split("\n")[0].rstrip(".")
        raise SettingsError(f"{failure}: {cause}. {advice}") from None


def _parse(condition: str, connection: duckdb.DuckDBPyConnection) -> Node:
    """The tree of a SELECT that has this one expression and nothing else."""
    statements = [f"SELECT {condition}", "SELECT 1"]
    tree, bare = map(
        json.loads,
        connection.execute("SELECT json_serialize_sql(?), json_serialize_sql(?)", statements).fetchall()[0],
    )
    if tree["error"]:
        raise SettingsError(tree["error_message"])
    nodes = [each["node"] for each in tree["statements"]]
    expressions = nodes[0].get("select_list", [])
    rest = {"select_list": None}
    if (
        len(nodes) != 1
        or len(expressions) != 1
        or expressions[0]["alias"]
        or nodes[0] | rest != bare["statements"][0]["node"] | rest
    ):
        raise SettingsError("it is not a single condition")
    return tree


class _Columns:
    """A table's columns by the names that users know, as text, numbers or timestamps."""

    def __init__(self, table: pa.Table, clock: Clock) -> None:
        self._table, self._clock = table, clock
        self._converted: dict[tuple[str, str | None], pa.Array] = {}
        fields = [field for field in table.schema if field.name not in ("features", "goal", VALUE)]
        self._fields = {
            (field.metadata or {}).get(WRITTEN, b"").decode() or field.name: field for field in fields
        }

    def field(self, node: Node) -> pa.Field:
        wanted = ".".join(node["column_names"])
        if written := find(wanted, list(self._fields)):
            return self._fields[written]
        if ours := find(wanted, [name for name in self._table.column_names if name != "features"]):
            return self._table.field(ours)
        raise SettingsError(f"there is no column {wanted!r} among {', '.join(list(self._fields)[:30])}")

    def values(self, field: pa.Field, use: str | None) -> pa.Array:
        if (field.name, use) not in self._converted:
            self._converted[field.name, use] = self._convert(field, use)
        return self._converted[field.name, use]

    def _convert(self, field: pa.Field, use: str | None) -> pa.Array:
        column, clock = self._table[field.name], self._clock
        if field.name == "time":
            if clock.calendar and not use:
                return pa.array(np.asarray(column) // 1000, pa.timestamp("us", "UTC"))
            whole, rest = np.divmod(np.asarray(column), clock.unit)
            return pa.array(whole + rest / clock.unit)
        texts = pc.utf8_trim_whitespace(as_text(column))
        if not use:
            return pc.if_else(pc.equal(texts, ""), None, texts)
        values = numbers(texts, (field.metadata or {}).get(MARK, b".").decode())
        blank = among(texts, BLANKS)
        words = np.isnan(values) & ~blank
        if use == "number" and words.sum() > max(10, (~blank).sum() / 2):
            raise SettingsError(f"it needs numbers where there is text such as {texts[int(words.argmax())]}")
        return pa.array(values, mask=blank if use == "match" else np.isnan(values))


class _Binder:
    """Points each column in a tree at text, numbers or timestamps, and collects those arrays."""

    def __init__(self, columns: _Columns, functions: Collection[str] | None) -> None:
        self.columns, self.functions = columns, functions
        self.bound: dict[str, pa.Array] = {}

    def bind(self, node: Node, use: str | None) -> None:
        """`use` is `number` where only numbers make sense, and `match` where text is simply unequal to one."""
        if node["class"] in _REFUSED:
            raise SettingsError("it may look only at the row itself")
        if node["class"] == "COLUMN_REF":
            key = f"c{len(self.bound)}"
            self.bound[key] = self.columns.values(self.columns.field(node), use)
            node["column_names"] = [key]
            return
        function = node.get("function_name")
        if function and self.functions is not None and function.lower() not in self.functions:
            raise SettingsError(f"it may not use {function}")
        operands = _operands(node)
        inner = self._use_within(node, operands, use)
        for operand in operands:
            self.bind(operand, inner)

    def _use_within(self, node: Node, operands: list[Node], use: str | None) -> str | None:
        kind, function = node["type"], node.get("function_name")
        if kind.startswith("COMPARE_"):
            is_equality = kind.removeprefix("COMPARE_") in _EQUALITIES
            if is_equality and self._compares_ids(operands):
                for operand in filter(_is_literal_number, operands):
                    operand["literal"]["kind"] = "STRING"
                return None
            if any(map(_is_number, operands)):
                return "match" if is_equality else "number"
            is_own = [
                each["class"] == "COLUMN_REF" and self.columns.field(each).name != "time" for each in operands
            ]
            return "number" if all(is_own) and not is_equality else None
        if kind == "OPERATOR_COALESCE" or function in ALIKE:
            return use or ("number" if any(map(_is_number, operands)) else None)
        return "number" if _is_numeric_use(node) else None

    def _compares_ids(self, operands: list[Node]) -> bool:
        """Ids are text, so 7 is not 007, and a double cannot tell long numbers apart."""
        is_id = any(
            each["class"] == "COLUMN_REF" and self.columns.field(each).name in ("source", "target", "node")
            for each in operands
        )
        texts = [each["literal"]["text"] for each in operands if _is_literal_number(each)]
        is_column = all(each["class"] in ("COLUMN_REF", "CONSTANT") for each in operands)
        is_time = any(
            each["class"] == "COLUMN_REF" and self.columns.field(each).name == "time" for each in operands
        )
        return (
            is_column
            and not is_time
            and (is_id or any(text.isdecimal() and len(text) > 15 for text in texts))
        )


def _operands(value: Any, is_root: bool = True) -> list[Node]:
    """The expressions directly below one, wherever the tree keeps them."""
    if isinstance(value, dict) and "class" in value and not is_root:
        return [] if value["class"] == "TYPE" else [value]
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [operand for each in inside for operand in _operands(each, False)]


def _is_literal_number(node: Node) -> bool:
    return node["class"] == "CONSTANT" and node["literal"]["kind"] in ("INTEGER", "NUMERIC")


def _is_number(node: Node) -> bool:
    return _is_literal_number(node) or _is_numeric_use(node) or node.get("function_name") in ("length", "len")


def _is_numeric_use(node: Node) -> bool:
    """Arithmetic or a cast to a number, except where an interval shows that times are meant."""
    if node["class"] == "CAST":
        name = node["type_expr"].get("type_name", "").upper()
        return name != "INTERVAL" and any(word in name for word in _NUMBER_TYPES)
    has_interval = any(
        each.get("function_name", "").startswith("to_")
        or (each["class"] == "CAST" and not _is_numeric_use(each))
        for each in _operands(node)
    )
    return node.get("function_name") in ARITHMETIC and not has_interval

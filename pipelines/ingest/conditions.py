"""Users' SQL conditions on the log's own columns.

Those columns are text. How the condition uses one decides whether it is read as numbers, never what it
happens to hold, so every part of a log is treated alike.
"""

import json
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..duck import connect, literal
from ..errors import SettingsError
from ..events import Events
from .assembly import MARK, WRITTEN
from .cells import BLANKS, among, as_text, numbers
from .names import find

Node = dict[str, Any]  # of DuckDB's syntax tree
_ARITHMETIC = {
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
_ALIKE = {"least", "greatest", "nullif", "ifnull"}
_EQUALITIES = ("EQUAL", "NOTEQUAL", "IN", "NOT_IN", "DISTINCT_FROM", "NOT_DISTINCT_FROM")
_NUMBER_TYPES = ("INT", "DOUBLE", "FLOAT", "DECIMAL", "NUMERIC", "REAL")
_REFUSED = ("SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE")


def select(events: Events, where: str | None = None, goal: str | None = None) -> Events:
    """Keep the rows that meet `where`, and mark those that meet `goal`."""
    if where and where != events.where and not (events.where or "").endswith(f" AND ({where})"):
        applied = f"({events.where}) AND ({where})" if events.where else where
        events = replace(events, table=events.table.filter(_holds(events, where)), where=applied)
    if goal and goal != events.goal:
        table = events.table.select([name for name in events.table.column_names if name != "goal"])
        events = replace(events, table=table.append_column("goal", _holds(events, goal)), goal=goal)
    return events


def _holds(events: Events, condition: str) -> pa.ChunkedArray:
    with connect() as connection:
        connection.execute(f"SET TimeZone = {literal(events.clock.zone)}; SET enable_external_access = false")
        try:
            tree, binder = _parse(condition, connection), _Binder(events)
            binder.bind(tree["statements"][0]["node"]["select_list"][0], None)
            bound = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0]
            connection.register("rows", pa.table({"position": np.arange(len(events))} | binder.columns))
            # Selecting the position beside it makes DuckDB refuse an aggregate.
            query = f"SELECT holds::BOOLEAN FROM ({bound} AS holds, position FROM rows)"
            result = connection.sql(query).to_arrow_table()
            if result.num_rows != len(events):
                raise SettingsError("it must give one answer a row")
        except (duckdb.Error, SettingsError, RecursionError) as error:
            cause = str(error).split("\n")[0].rstrip(".")
            raise SettingsError(
                f"Cannot apply the condition {condition!r}: {cause}. Write SQL on the log's columns, "
                "such as Quantity > 0 or kind = 'order'."
            ) from None
    return result[0].fill_null(False)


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


class _Binder:
    """Points each column in a tree at text, numbers or timestamps, and collects those arrays."""

    def __init__(self, events: Events) -> None:
        self.events = events
        self.columns: dict[str, pa.Array] = {}
        fields = [field for field in events.table.schema if field.name not in ("features", "goal")]
        self.fields = {
            (field.metadata or {}).get(WRITTEN, b"").decode() or field.name: field for field in fields
        }

    def bind(self, node: Node, use: str | None) -> None:
        """`use` is `number` where only numbers make sense, and `match` where text is simply unequal to one."""
        if node["class"] in _REFUSED:
            raise SettingsError("it may look only at the row itself")
        if node["class"] == "COLUMN_REF":
            key = f"c{len(self.columns)}"
            self.columns[key] = self._values(self._field(node), use)
            node["column_names"] = [key]
            return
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
            is_own = [each["class"] == "COLUMN_REF" and self._field(each).name != "time" for each in operands]
            return "number" if all(is_own) and not is_equality else None
        if kind == "OPERATOR_COALESCE" or function in _ALIKE:
            return use or ("number" if any(map(_is_number, operands)) else None)
        return "number" if _is_numeric_use(node) else None

    def _compares_ids(self, operands: list[Node]) -> bool:
        """Ids are text, so 7 is not 007, and a double cannot tell long numbers apart."""
        is_id = any(
            each["class"] == "COLUMN_REF" and self._field(each).name in ("source", "target")
            for each in operands
        )
        texts = [each["literal"]["text"] for each in operands if _is_literal_number(each)]
        is_column = all(each["class"] in ("COLUMN_REF", "CONSTANT") for each in operands)
        is_time = any(each["class"] == "COLUMN_REF" and self._field(each).name == "time" for each in operands)
        return (
            is_column
            and not is_time
            and (is_id or any(text.isdecimal() and len(text) > 15 for text in texts))
        )

    def _field(self, node: Node) -> pa.Field:
        wanted = ".".join(node["column_names"])
        if written := find(wanted, list(self.fields)):
            return self.fields[written]
        if ours := find(wanted, [name for name in self.events.table.column_names if name != "features"]):
            return self.events.table.field(ours)
        raise SettingsError(f"there is no column {wanted!r} among {', '.join(list(self.fields)[:30])}")

    def _values(self, field: pa.Field, use: str | None) -> pa.Array:
        column, clock = self.events.table[field.name], self.events.clock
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
            raise SettingsError(
                f"it needs numbers where the log has text such as {texts[int(words.argmax())]}"
            )
        return pa.array(values, mask=blank if use == "match" else np.isnan(values))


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
    return node.get("function_name") in _ARITHMETIC and not has_interval

"""What an event and a row of the node table must be, as pandera schemas; and a team's own."""

import pkgutil
import runpy
import time
from collections.abc import Callable
from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandera.errors import SchemaErrors
from pandera.pyarrow import Check, Column, DataFrameSchema

from ..clock import DAY
from ..errors import InputError, SettingsError
from . import rejects
from .cells import NULLS, Mark, all_finite, among, numbers
from .ids import lost_digits, tidy_ids
from .mapping import Mapping
from .names import find

EVENT_ID = "event id"


def _check(reason: str, holds: Callable[[Any], np.ndarray]) -> Check:
    def verdict(data: Any) -> bool | pa.ChunkedArray:
        """pandera takes several passes over an answer for each row, so it gets one only where a row fails."""
        rows = list(map(holds, data.table[data.key].chunks))
        return all(each.all() for each in rows) or pa.chunked_array(rows, pa.bool_())

    return Check(verdict, error=reason)


_ID = Column(pa.string(), _check(rejects.LOST_DIGITS, lambda ids: ~lost_digits(ids)), required=False)
_FEATURES = Column(checks=_check(rejects.BAD_FEATURE, all_finite), required=False)
NODES = DataFrameSchema(
    {
        "node": _ID,
        "side": Column(pa.string(), Check.isin(["source", "target", "node"])),
        "features": _FEATURES,
    }
)


def event_schema(mapping: Mapping, usual: tuple[int, int]) -> DataFrameSchema:
    latest = time.time_ns() + DAY if mapping.clock.calendar else 2**63 - 1  # a day allows for any zone
    time_checks = [
        _check(rejects.FUTURE, lambda ticks: np.asarray(ticks) <= latest),
        _check(rejects.FAR, lambda ticks: (usual[0] <= np.asarray(ticks)) & (np.asarray(ticks) <= usual[1])),
    ]
    has_id = _check(rejects.NO_EVENT_ID, lambda ids: ~among(tidy_ids(ids), ["", *NULLS]))
    columns = {
        "source": _ID,
        "target": _ID,
        EVENT_ID: Column(pa.string(), has_id, required=False),
        "time": Column(pa.int64(), [] if mapping.settings.keep_outliers else time_checks),
        "kind": Column(pa.string(), required=False),
        "features": _FEATURES,
    }
    return DataFrameSchema(columns)


def failures(schema: DataFrameSchema, table: pa.Table) -> dict[int, str]:
    """The first check that each failing row fails. Raises for a check that does not go row by row."""
    reasons: dict[int, str] = {}
    try:
        schema.validate(table, lazy=True)
    except SchemaErrors as errors:
        for error in reversed(errors.schema_errors):
            passed, label = error.check_output, getattr(error.check, "error", None) or error.check
            if label == "not_nullable":
                passed = table[error.schema.name].is_valid()
            elif isinstance(passed, narwhals.Expr):  # pandera's built-in checks
                passed = narwhals.from_native(table).select(passed).to_native()[0].fill_null(True)
            elif isinstance(passed, narwhals.DataFrame):
                passed = passed.to_native()["check_output"].fill_null(True)
            else:
                raise InputError(f"The log fails the check {label}, so nothing was stored: {error}") from None
            reason = label if label in rejects.FIXES else f"{error.schema.name or 'row'} fails {label}"
            reasons |= dict.fromkeys(np.flatnonzero(~np.asarray(passed)).tolist(), reason)
    return reasons


def own_schema(given: Any) -> DataFrameSchema:
    schema = given
    if isinstance(given, str):
        home, _, name = given.rpartition(":")
        try:
            schema = runpy.run_path(home)[name] if home.endswith(".py") else pkgutil.resolve_name(given)
        except (OSError, ImportError, KeyError, AttributeError, ValueError, SyntaxError) as error:
            schema = error
    if not isinstance(schema, DataFrameSchema):
        raise SettingsError(
            f"Cannot use the checks {given}: {schema!r}. Name a pandera.pyarrow.DataFrameSchema as FILE.py:NAME."
        )
    return schema


def own_failures(schema: DataFrameSchema, table: pa.Table, mark: Mark) -> dict[int, str]:
    """Empty cells are null, and a column of text is numbers where the schema says so."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {name: table[found] for name in schema.columns if (found := find(name, table.column_names))}
    for name, cells in columns.items():
        if pa.types.is_string(cells.type):
            kind = str(schema.columns[name].dtype if name in schema.columns else "").lower()
            if kind.startswith(("int", "float")):
                values = numbers(cells, mark)
                unfit = ~np.isfinite(values) | (kind.startswith("int") & (values != values.round()))
                columns[name] = pa.array(values, mask=unfit).cast(kind, safe=False)
            else:
                columns[name] = pc.if_else(pc.equal(cells, ""), None, cells)
    return failures(schema, pa.table(columns))

"""Rows that are not events: why, and what to do about it."""

import re

import numpy as np
import pyarrow as pa

from .settings import option

ANONYMOUS = "empty id"
COMMENTED = "commented out"
FORGOTTEN = "forgotten id"
LOST_DIGITS = "id in scientific notation"
NO_EVENT_ID = "empty event id"
BAD_TIME = "unreadable time"
CONTINUED = "no source and no time"
FUTURE = "time in the future"
FAR = "time far outside the rest"
BAD_FEATURE = "feature is not a finite number"
RAGGED, UNCLOSED = "wrong number of columns", "unclosed quote"
SET_ASIDE = (ANONYMOUS, COMMENTED, FORGOTTEN)  # counted, but no fault of the export

_TIMES = f"Check --time, and name how it is written with {option('time_format', 'FORMAT')} or --time-unit."
_OUTLIERS = f"{_TIMES} Only if the time below is right, keep such rows with the setting keep_outliers."
FIXES = {
    ANONYMOUS: "Check --source and --target.",
    LOST_DIGITS: "A spreadsheet or a float column has rounded these ids: export them as text.",
    NO_EVENT_ID: "Check the setting event_id.",
    BAD_TIME: _TIMES,
    CONTINUED: f"If such a row goes on from the one above, as in an order, add {option('fill_down', True)}.",
    FUTURE: _OUTLIERS,
    FAR: _OUTLIERS,
    BAD_FEATURE: f"Check --features. A number such as 1,234 needs {option('decimal', 'MARK')} (a comma or a point).",
}


def fix_for(reason: str, row: str) -> str:
    if reason in (RAGGED, UNCLOSED) and (escaped := re.search(r'\\[",;|\t]|\\$', row)):
        return f"If {escaped[0][0]} escapes the next character, add {option('escape', escaped[0][0])}."
    if reason in (RAGGED, UNCLOSED) and '"' in row:
        return f"If quotes are only text here, add {option('quote', 'none')}."
    return FIXES.get(reason, "")


SCHEMA = pa.schema(
    [
        ("source", pa.string()),
        ("target", pa.string()),
        ("time", pa.int64()),  # only narrows the search for repeats: 0 in a bad row
        ("line", pa.int64()),
        ("file", pa.string()),
        ("reason", pa.string()),
        ("row", pa.string()),
    ]
)


def rejects_table(file: str, lines: object, reasons: object, rows: object, **known: object) -> pa.Table:
    """`known` holds the source, target and time, where the rows have them."""
    count = len(np.asarray(lines))
    unknown = {
        "source": pa.repeat("", count),
        "target": pa.repeat("", count),
        "time": np.zeros(count, np.int64),
    }
    columns = {"line": lines, "file": pa.repeat(file, count), "reason": reasons, "row": rows}
    return pa.table(unknown | known | columns, schema=SCHEMA)

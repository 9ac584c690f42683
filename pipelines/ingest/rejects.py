"""Rows that are not events: why, and what to do about it."""

import numpy as np
import pyarrow as pa

from .settings import option

ANONYMOUS = "empty id"
COMMENTED = "commented out"
FORGOTTEN = "forgotten id"
LOST_DIGITS = "id in scientific notation"
NO_EVENT_ID = "empty event id"
BAD_TIME = "unreadable time"
FUTURE = "time in the future"
FAR = "time far outside the rest"
BAD_FEATURE = "feature is not a finite number"
SET_ASIDE = (ANONYMOUS, COMMENTED, FORGOTTEN)  # counted, but no fault of the export

_OUTLIERS = f"Check {option('time_unit', 'UNIT')}, or keep such rows with {option('keep_outliers', 'true')}."
FIXES = {
    ANONYMOUS: "Check --source and --target.",
    LOST_DIGITS: "A spreadsheet or a float column cut these ids short: export them as text.",
    BAD_TIME: "Check --time, --time-unit and the setting day_first.",
    FUTURE: _OUTLIERS,
    FAR: _OUTLIERS,
    BAD_FEATURE: f"Check --features. A number such as 1,234 needs {option('decimal', 'MARK')} (a comma or a point).",
}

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

"""Check staged events with pandera, move those that fail to the rejects, and stop a bad export."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandera.pyarrow as pandera
import pyarrow as pa
import pyarrow.compute as pc
from pandera.errors import SchemaErrors

from ..clock import DAY
from ..errors import InputError
from . import rejects
from .cells import all_finite, joined
from .columns import printable
from .mapping import Mapping
from .parts import Part, PartStore, count_reasons, count_rows
from .settings import option
from .staging import Staged

YEAR = 365 * DAY
_EARLY_1970 = 60 * DAY
_SAMPLE = 100_000
_LIMIT = 2**63 - 1


def validate(staged: Staged, part_store: PartStore, stored: Sequence[Part] = ()) -> Staged:
    """`stored` are the parts that these will join."""
    mapping = staged.mapping
    schema = _schema(mapping, _usual_times(staged.parts, stored, part_store, mapping.clock.calendar))
    parts, rejected = [], list(staged.rejects)
    for part in staged.parts:
        reasons = _failures(schema, _checked_columns(part, part_store, mapping))
        if reasons:
            rejected.append(part_store.write(_as_rejects(part, reasons, part_store, mapping), part))
            parts += part_store.keeping(part, ~np.isin(np.arange(part.rows), list(reasons)))
        else:
            parts.append(part)
    validated = staged.model_copy(update={"parts": parts, "rejects": rejected})
    _refuse_bad_export(validated, part_store)
    return validated.model_copy(update={"notes": staged.notes + _empty_files(validated)})


def _schema(mapping: Mapping, usual: tuple[int, int]) -> pandera.DataFrameSchema:
    def check(reason: str, holds: Callable[[pa.ChunkedArray], pa.Array]) -> pandera.Check:
        return pandera.Check(lambda data: holds(data.table[data.key]), error=reason)

    latest = time.time_ns() + DAY if mapping.clock.calendar else _LIMIT  # a day allows for any zone
    time_checks = [
        check(rejects.FUTURE, lambda ticks: pc.less_equal(ticks, latest)),
        check(
            rejects.FAR,
            lambda ticks: pc.and_(pc.greater_equal(ticks, usual[0]), pc.less_equal(ticks, usual[1])),
        ),
    ]
    columns = {"time": pandera.Column(pa.int64(), [] if mapping.settings.keep_outliers else time_checks)}
    if mapping.feature_names:
        finite = check(rejects.BAD_FEATURE, lambda features: pa.chunked_array([all_finite(features)]))
        columns["features"] = pandera.Column(checks=[finite])
    return pandera.DataFrameSchema(columns)


def _checked_columns(part: Part, part_store: PartStore, mapping: Mapping) -> pa.Table:
    table = part_store.read(part, ["time"])
    names = mapping.feature_names
    return table.append_column("features", part_store.features(part, names)) if names else table


def _failures(schema: pandera.DataFrameSchema, table: pa.Table) -> dict[int, str]:
    """The first check that each failing row fails."""
    reasons: dict[int, str] = {}
    try:
        schema.validate(table, lazy=True)
    except SchemaErrors as errors:
        for error in reversed(errors.schema_errors):
            passed = np.asarray(error.check_output["check_output"].to_numpy())
            reasons |= dict.fromkeys(np.flatnonzero(~passed).tolist(), error.check.error)
    return reasons


def _usual_times(
    parts: Sequence[Part], stored: Sequence[Part], part_store: PartStore, calendar: bool
) -> tuple[int, int]:
    """The ticks that are not far from the stored events or from the middle 90% of the new ones."""
    if not parts:
        return -_LIMIT, _LIMIT
    step = max(1, count_rows(parts) // _SAMPLE)
    sample = np.sort(
        np.concatenate([np.asarray(part_store.read(part, ["time"])["time"])[::step].copy() for part in parts])
    )
    tail = max(len(sample) // 20, len(sample) >= 20)
    middle = int(sample[tail]), int(sample[-1 - tail])
    stored_times = [tick for part in stored for tick in (part.first, part.last)]
    low, high = min(*middle, *stored_times), max(*middle, *stored_times)
    if not calendar:  # steps have no natural scale, so only a wild one stands out
        reach = 1000 * (high - low) if len(sample) >= 100 and high > low else 2 * _LIMIT
        return max(low - reach, -_LIMIT), min(high + reach, _LIMIT)
    reach = max(10 * (high - low), 5 * YEAR)
    earliest = max(low - reach, -_LIMIT)
    # Zeros, spreadsheets' blanks and seconds read as milliseconds all land in early 1970 or before.
    is_recent = min(stored_times, default=int(sample[len(sample) // 2])) > 10 * YEAR
    if is_recent and not ((sample >= _EARLY_1970) & (sample < 10 * YEAR)).any():
        earliest = max(earliest, _EARLY_1970)
    return earliest, min(high + reach, _LIMIT)


def _as_rejects(part: Part, reasons: dict[int, str], part_store: PartStore, mapping: Mapping) -> pa.Table:
    rows = sorted(reasons)
    table = part_store.read(part).take(rows)
    written = pa.array([str(mapping.clock.written(ticks)) for ticks in table["time"].to_pylist()])
    texts = joined(table.set_column(2, "time", written).drop_columns("line"))
    ids = {"source": table["source"], "target": table["target"]}
    return rejects.rejects_table(part.file, table["line"], [reasons[row] for row in rows], texts, **ids)


def _refuse_bad_export(staged: Staged, part_store: PartStore) -> None:
    if not staged.logs:
        return
    usable = {part.position for part in staged.parts}
    hopeless = [part for part in staged.rejects if part.position not in usable and _bad(part)]
    if hopeless or not usable:
        culprits = hopeless or staged.rejects
        name = staged.logs[culprits[0].position if culprits else 0].name
        raise InputError(
            f"There is no usable row in {name}, so nothing was stored.{_causes(culprits, part_store)}"
        )
    bad = sum(map(_bad, staged.rejects))
    read, limit = count_rows(staged.parts) + count_rows(staged.rejects), staged.mapping.settings.max_rejected
    if bad > limit * read:
        raise InputError(
            f"{bad:,} of {read:,} rows are bad ({bad / read:.1%}), which is more than {limit * 100:g}%, so nothing "
            f"was stored. Mend them, or allow more with {option('max_rejected', 'SHARE')}."
            f"{_causes([part for part in staged.rejects if _bad(part)], part_store)}"
        )


def _bad(part: Part) -> int:
    return sum(count for reason, count in part.reasons.items() if reason not in rejects.SET_ASIDE)


def _causes(parts: Sequence[Part], part_store: PartStore) -> str:
    """Each reason with its count, its fix and its first row."""
    counts: Counter[str] = count_reasons(parts)
    text = ""
    for reason, count in counts.most_common():
        table = part_store.read(next(part for part in parts if reason in part.reasons))
        row = table.filter(pc.equal(table["reason"], reason))[:1].to_pylist()[0]
        text += f"\n  {count:,} × {reason}. {rejects.FIXES.get(reason, '')}".rstrip()
        text += f"\n    {row['file']}, line {row['line']}: {printable(row['row'])}"
    return text


def _empty_files(staged: Staged) -> list[str]:
    usable = {part.position for part in staged.parts}
    empty = [log.name for position, log in enumerate(staged.logs) if position not in usable]
    return [f"No usable row in {', '.join(empty[:3])}{' and others' * (len(empty) > 3)}."] if empty else []

"""Check staged events with pandera, move those that fail to the rejects, and stop a bad export."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clock import DAY
from ..errors import InputError
from . import rejects
from .assembly import event_table, in_pieces, own_columns
from .cells import joined
from .columns import printable
from .mapping import Mapping
from .names import ROLES
from .parts import Part, PartStore, count_reasons, count_rows
from .schemas import EVENT_ID, event_schema, failures, own_failures, own_schema
from .settings import option
from .staging import Staged
from .threads import in_threads

YEAR = 365 * DAY
_EARLY_1970 = 60 * DAY
_SAMPLE = 100_000
_LIMIT = 2**63 - 1


def validate(staged: Staged, part_store: PartStore, stored: Sequence[Part] = ()) -> Staged:
    """`stored` are the parts that these will join."""
    mapping, settings = staged.mapping, staged.mapping.settings
    schema = event_schema(mapping, _usual_times(staged.parts, stored, part_store, mapping.clock.calendar))
    checks = settings.checks and own_schema(settings.checks)
    own = own_columns(staged.parts, mapping) if checks else {}
    own |= {EVENT_ID: str(settings.event_id)} if settings.event_id else {}
    # Reading all ids back would add a tenth to an ingest, so they come only where a check can fail on one.
    roles = ROLES if checks or staged.has_rounded_ids else ["time"]

    def read(some: list[Part]) -> tuple[list[Part], pa.Table]:
        return some, pa.concat_tables(event_table(part, own, mapping, part_store, roles) for part in some)

    parts, rejected, kinds, lost_kinds = [], list(staged.rejects), set(), Counter(staged.rejected_kinds)
    for some, table in in_threads(read, zip(in_pieces(staged.parts))):
        reasons = failures(schema, table)
        if checks:
            reasons = own_failures(checks, _with_moments(table, mapping), some[0].mark) | reasons
        passed = np.ones(len(table), bool)
        passed[list(reasons)] = False
        if settings.kind:
            kinds.update(pc.unique(table["kind"].filter(passed) if reasons else table["kind"]).to_pylist())
            lost_kinds.update(table["kind"].filter(~passed).to_pylist())
        for part, end in zip(some, np.cumsum([part.rows for part in some]), strict=True):
            rows = passed[(start := end - part.rows) : end]
            if faults := {row: reasons[start + row] for row in np.flatnonzero(~rows).tolist()}:
                rejected.append(part_store.write(_as_rejects(part, faults, part_store, mapping), part))
            parts += part_store.keeping(part, rows)
    validated = staged.model_copy(update={"parts": parts, "rejects": rejected})
    _refuse_bad_export(validated, part_store)
    lost = [
        f"{kind!r} ({count:,} rows)" for kind, count in lost_kinds.most_common() if kind and kind not in kinds
    ]
    notes = [f"Every row of these kinds was left out: {', '.join(lost[:10])}."] if lost else []
    return validated.model_copy(update={"notes": staged.notes + _empty_files(validated) + notes})


def _with_moments(table: pa.Table, mapping: Mapping) -> pa.Table:
    ticks, clock = np.asarray(table["time"]), mapping.clock
    times = pa.array(ticks, pa.timestamp("ns", "UTC")) if clock.calendar else pa.array(ticks / clock.unit)
    return table.set_column(2, "time", times)


def _usual_times(
    parts: Sequence[Part], stored: Sequence[Part], part_store: PartStore, calendar: bool
) -> tuple[int, int]:
    """The ticks that are not far from the stored events or from the middle 90% of the new ones."""
    if not parts:
        return -_LIMIT, _LIMIT
    step = max(1, count_rows(parts) // _SAMPLE)
    sample = np.sort(
        np.concatenate(
            list(
                in_threads(
                    lambda part: np.array(part_store.read(part, ["time"])["time"])[::step].copy(), zip(parts)
                )
            )
        )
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
            f"was stored.{_causes([part for part in staged.rejects if _bad(part)], part_store)}\n"
            f"To go on without such rows, add {option('max_rejected', 'SHARE')}."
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
        text += f"\n  {count:,} × {reason}. {rejects.fix_for(reason, row['row'])}".rstrip()
        text += f"\n    {row['file']}, line {row['line']}: {printable(row['row'])}"
    return text


def _empty_files(staged: Staged) -> list[str]:
    usable = {part.position for part in staged.parts}
    empty = [log.name for position, log in enumerate(staged.logs) if position not in usable]
    return [f"No usable row in {', '.join(empty[:3])}{' and others' * (len(empty) > 3)}."] if empty else []

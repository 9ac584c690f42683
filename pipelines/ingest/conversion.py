"""One batch of raw rows into events and rejects."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import rejects
from .cells import as_text, flags, joined, matches, may_hold, one_array
from .columns import named_as_remembered, role_columns
from .dates import UNREADABLE
from .evidence import Evidence
from .formats import Batch
from .ids import clean_ids, lost_digits, survey_ids, tidy_ids
from .mapping import ID_ROLES, Mapping
from .names import find, loose
from .parts import OWN
from .settings import LogSettings
from .times import time_ticks


@dataclass(frozen=True)
class Converted:
    events: pa.Table  # source, target, time, line, then the log's own columns as text
    rejected: list[pa.Table]
    evidence: Evidence


def convert(batch: Batch, mapping: Mapping, given: LogSettings) -> Converted:
    batch = named_as_remembered(batch, mapping)
    rejected = []
    if batch.broken:
        rejected.append(rejects.rejects_table(batch.file, *map(list, zip(*batch.broken, strict=True))))
    if not len(batch.lines):
        return Converted(pa.table({}), rejected, Evidence())
    roles = role_columns(batch, mapping, given)
    ticks, texts, evidence = _surveyed(batch, roles, mapping)
    anonymous = mapping.settings.anonymous or ()
    ids = {
        role: clean_ids(texts[role], mapping.whole_ids.get(role, False), batch.mark, anonymous)
        for role in texts
    }
    events = pa.table(ids | {"time": ticks, "line": batch.lines} | _own_columns(batch, roles, mapping))

    faults = _faults(events, batch, roles, mapping)
    faulty = np.any(list(faults.values()), axis=0)
    if faulty.any():
        reasons = np.select([rows[faulty] for rows in faults.values()], list(faults), "")
        rejected += _rejected(events.filter(faulty), batch.table.filter(faulty), reasons, batch.file)
        events = events.filter(~faulty)
    return Converted(events, rejected, evidence)


def survey(batch: Batch, mapping: Mapping, given: LogSettings) -> Evidence:
    batch = named_as_remembered(batch, mapping)
    return _surveyed(batch, role_columns(batch, mapping, given), mapping)[2]


def _surveyed(
    batch: Batch, roles: dict[str, list[str]], mapping: Mapping
) -> tuple[np.ndarray, dict[str, pa.Array], Evidence]:
    evidence, times = Evidence(), _cells(batch, roles["time"])
    ticks = time_ticks(times, mapping.settings, batch.mark, evidence)
    timed = ticks != UNREADABLE
    if not timed.all():  # a line of totals says nothing about ids, but a time in an unsettled unit does
        timed = matches(as_text(times), r"\d")
    ids = {role: tidy_ids(_cells(batch, roles[role])) for role in ID_ROLES}
    for role, texts in ids.items():
        survey_ids(texts, batch.mark, role, timed, evidence)
    return ticks, ids, evidence


def _cells(batch: Batch, names: list[str]) -> pa.Array:
    if len(names) == 2:
        day, clock = (as_text(batch.table[name]) for name in names)
        day = pc.replace_substring_regex(day, r"[T ]00:00:00[.0]*$", "")  # a sheet's date has a midnight
        return pc.binary_join_element_wise(day, clock, " ")
    return one_array(batch.table[names[0]]) if names else pa.repeat("", len(batch.lines))


def _own_columns(batch: Batch, roles: dict[str, list[str]], mapping: Mapping) -> dict[str, pa.Array]:
    used = {name for names in roles.values() for name in names}
    own = {name: as_text(batch.table[name]) for name in batch.table.column_names if name not in used}
    for name in (*mapping.feature_names, mapping.settings.event_id):
        if name and not find(name, list(own)):  # no record of this batch has it
            own[str(name)] = pa.repeat("", len(batch.lines))
    return {OWN + name: texts for name, texts in own.items()}


def _faults(
    events: pa.Table, batch: Batch, roles: dict[str, list[str]], mapping: Mapping
) -> dict[str, np.ndarray]:
    """The rows that have each fault. A row is rejected for the first."""
    ids = {role: as_text(events[role]) for role in ID_ROLES}
    faults = {}
    for role, texts in ids.items():
        if not batch.sparse and roles[role] == batch.table.column_names[:1] and may_hold(texts, "#%"):
            faults[rejects.COMMENTED] = matches(texts, r"^[#%](\s|$)")
    faults[rejects.ANONYMOUS] = _empty(ids["source"]) | _empty(ids["target"])
    faults[rejects.BAD_TIME] = np.asarray(events["time"]) == UNREADABLE
    faults[rejects.LOST_DIGITS] = lost_digits(ids["source"]) | lost_digits(ids["target"])
    if mapping.settings.event_id:
        column = find(mapping.settings.event_id, [name.removeprefix(OWN) for name in events.column_names[4:]])
        faults[rejects.NO_EVENT_ID] = _empty(tidy_ids(events[f"{OWN}{column}"]))
    return faults


def _empty(texts: pa.Array) -> np.ndarray:
    return flags(pc.equal(pc.binary_length(texts), 0))


def _rejected(events: pa.Table, raw: pa.Table, reasons: np.ndarray, file: str) -> list[pa.Table]:
    """The anonymous rows and the others, without what is no row at all: blanks, comments, repeated headers."""
    rows, ticks = joined(raw), np.asarray(events["time"])
    timed = ticks != UNREADABLE
    is_row = timed.copy()
    if not timed.all():
        header, untimed = loose(",".join(raw.column_names)), rows.filter(~timed)
        repeats = pc.equal(pc.replace_substring_regex(pc.utf8_lower(untimed), r"[\s_\x{feff}-]", ""), header)
        is_row[~timed] = ~(matches(untimed, r"^[\s,]*$|^[#%]+(\s|,*$)") | flags(repeats))
    anonymous = (reasons == rejects.ANONYMOUS) & timed
    known = {"source": events["source"], "target": events["target"], "time": np.where(anonymous, ticks, 0)}
    table = rejects.rejects_table(file, events["line"], pa.array(reasons.tolist()), rows, **known)
    return [table.filter(chosen) for chosen in (anonymous, is_row & ~anonymous) if chosen.any()]

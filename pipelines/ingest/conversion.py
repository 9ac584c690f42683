"""One batch of raw rows into events and rejects."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import rejects
from .cells import among, as_text, flags, joined, matches, may_hold, one_array
from .columns import named_as_remembered, role_columns
from .dates import UNREADABLE
from .evidence import Evidence
from .formats import Batch
from .ids import clean_ids, id_type, survey_ids, tidy_ids
from .lists import split_ids, survey_joined
from .mapping import ID_ROLES, Mapping
from .names import find, loose
from .parts import OWN
from .settings import LogSettings
from .times import time_ticks

_NO_ROW = r"^[\s,:=+-]*$|^[#%]+(\s|,*$)|^\(?\d+,rows?,(affected\)|selected\.)$"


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
    evidence = Evidence(notes=list(batch.notes))
    batch, texts = _one_id_a_row(batch, roles, mapping, evidence)
    settings = mapping.settings
    if set(roles["time"]) & set(batch.in_utc):
        settings = settings.model_copy(update={"timezone": "UTC"})
    times = _cells(batch, roles["time"])
    ticks = time_ticks(times, settings, batch.mark, evidence)
    timed = ticks != UNREADABLE
    # A line of totals says nothing about ids, but a time in an unsettled unit does.
    telling = timed if timed.all() else matches(as_text(times), r"\d")
    ids = dict(texts)
    for role in ID_ROLES:
        if survey_ids(texts[role], batch.mark, role, telling, evidence) or settings.anonymous:
            is_whole = mapping.whole_ids.get(role, False)
            ids[role] = clean_ids(texts[role], is_whole, batch.mark, settings.anonymous or ())
    events = pa.table(ids | {"time": ticks, "line": batch.lines} | _own_columns(batch, roles, mapping))

    faults = {}  # a row is rejected for the first that it has
    for role in ID_ROLES:
        if not batch.sparse and roles[role] == batch.table.column_names[:1] and may_hold(ids[role], "#%"):
            faults[rejects.COMMENTED] = matches(ids[role], r"^[#%](\s|$)")
    if not timed.all():
        faults[rejects.CONTINUED] = among(as_text(times), ["", " "]) & _empty(texts["source"])
    faults |= {rejects.BAD_TIME: ~timed, rejects.ANONYMOUS: _empty(ids["source"]) | _empty(ids["target"])}
    if (faulty := np.any(list(faults.values()), axis=0)).any():
        reasons = np.select([rows[faulty] for rows in faults.values()], list(faults), "")
        kind = find(settings.kind, batch.table.column_names)
        rejected += _rejected(
            events.filter(faulty), batch.table.filter(faulty), reasons, batch.file, kind, evidence
        )
        events = events.filter(~faulty)
    return Converted(events, rejected, evidence)


def _one_id_a_row(
    batch: Batch, roles: dict[str, list[str]], mapping: Mapping, evidence: Evidence
) -> tuple[Batch, dict[str, pa.Array]]:
    """The batch with a row for each id of a list, and its ids."""
    texts = {role: tidy_ids(_cells(batch, roles[role])) for role in ID_ROLES}
    for role in ID_ROLES:
        if kind := id_type(_cells(batch, roles[role])):
            evidence.examples[f"{role} type"] = kind
        if not may_hold(texts[role], "[{;,|" + (mapping.settings.split or "")):
            continue
        ids, rows = split_ids(texts[role], mapping.settings.split)
        if rows is not None:
            # A rejected row's text must not hold its neighbours in the list, where `forget` would miss them.
            column = roles[role][0]
            table = batch.table.take(rows).set_column(batch.table.column_names.index(column), column, ids)
            batch = replace(batch, table=table, lines=batch.lines[rows])
            texts = {each: texts[each].take(rows) for each in ID_ROLES} | {role: tidy_ids(ids)}
        if mapping.settings.split is None:
            peers = [texts[role]] if mapping.settings.graph == "bipartite" else list(texts.values())
            survey_joined(texts[role], peers, role, evidence)
    return batch, texts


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


def _empty(texts: pa.Array) -> np.ndarray:
    return flags(pc.equal(pc.binary_length(texts), 0))


def _rejected(
    events: pa.Table, raw: pa.Table, reasons: np.ndarray, file: str, kind: str | None, evidence: Evidence
) -> list[pa.Table]:
    """The anonymous rows and the others, without what is no row at all: blanks, comments, repeated headers."""
    rows, ticks = joined(raw), np.asarray(events["time"])
    timed = ticks != UNREADABLE
    is_row = timed.copy()
    if not timed.all():
        header, untimed = loose(",".join(raw.column_names)), rows.filter(~timed)
        repeats = pc.equal(pc.replace_substring_regex(pc.utf8_lower(untimed), r"[\s_\x{feff}-]", ""), header)
        is_row[~timed] = ~(matches(untimed, _NO_ROW) | flags(repeats))
    if kind:
        evidence.rejected_kinds.update(tidy_ids(raw[kind]).filter(is_row).to_pylist())
    anonymous = reasons == rejects.ANONYMOUS
    known = {"source": events["source"], "target": events["target"], "time": np.where(anonymous, ticks, 0)}
    table = rejects.rejects_table(file, events["line"], pa.array(reasons.tolist()), rows, **known)
    return [table.filter(chosen) for chosen in (anonymous, is_row & ~anonymous) if chosen.any()]

"""Work out the state that follows an ingest. New files go to the scratch folder; the store is only read."""

from collections import Counter
from datetime import UTC, datetime

import numpy as np
from pydantic import BaseModel

from ...pipelines.errors import InputError, SettingsError
from ...pipelines.ingest.cells import all_finite
from ...pipelines.ingest.duplicates import content_key, new_events, new_rejects, not_superseded, reject_key
from ...pipelines.ingest.feeds.feed import Cursor
from ...pipelines.ingest.feeds.following import came_from, in_step
from ...pipelines.ingest.mapping import Mapping
from ...pipelines.ingest.parts import Part, PartStore, count_reasons, count_rows
from ...pipelines.ingest.rejects import ANONYMOUS, FORGOTTEN
from ...pipelines.ingest.staging import Staged
from .census import counted, recounted, sides
from .erasure import Eraser
from .manifest import SPELLING, FileRecord, IngestRecord, Manifest, State
from .respelling import Speller, respelled
from .result import IngestResult
from .rewrite import still_lost


class Merged(BaseModel):
    base: str  # the digest of the manifest that the ingest was merged into
    manifest: Manifest
    result: IngestResult


class PendingIngest(BaseModel):
    """What the steps of an ingest pass to each other."""

    staged: Staged
    replace: bool
    staged_against: Mapping | None
    cursors: dict[str, Cursor] = {}  # from which the feeds were read
    merged: Merged | None = None  # once validated
    committed: bool = False


def merge(manifest: Manifest, plan: PendingIngest, part_store: PartStore) -> tuple[Manifest, IngestResult]:
    _check_still_valid(manifest.current, plan)
    manifest, notes = respelled(manifest, plan.staged, part_store)
    before, staged = manifest.current, plan.staged.model_copy(update={"notes": plan.staged.notes + notes})
    mapping, number = staged.mapping.remembered(), len(before.ingests) + 1
    _check_stored_events(before, mapping, staged, part_store)

    eraser, event_id = Eraser(manifest.forgotten, part_store), mapping.settings.event_id
    offered = eraser.rows(staged.parts)
    stored = before
    if before.mapping and mapping.settings.split not in (None, "", before.mapping.settings.split):
        stored = Speller(part_store).state(before.model_copy(update={"mapping": mapping}), manifest.forgotten)
    kept = [whole for part in stored.parts for whole in _without_half_row(part, staged, part_store)]
    kept = not_superseded(kept, offered, part_store, event_id) if plan.replace else kept
    kept = in_step(kept, offered, staged, part_store, content_key)
    others = kept if event_id else _without_siblings(kept, staged, eraser)
    added = new_events(offered, others, part_store, event_id, ask=mapping.settings.one_export is None)
    added = [part.numbered(number) for part in eraser.origins(added)]
    offered_rejects = eraser.rows(staged.rejects)
    kept_rejects = in_step(stored.rejects, offered_rejects, staged, part_store, reject_key)
    rejects = new_rejects(offered_rejects, kept_rejects, part_store)
    state = before.model_copy(
        update={
            "mapping": mapping,
            "cursors": before.cursors | staged.cursors,
            "spelling": SPELLING,
            "parts": kept,
            "rejects": kept_rejects + [part.numbered(number) for part in eraser.origins(rejects)],
            "node_table": eraser.nodes(staged.nodes) or before.node_table,
            "files": before.files | eraser.records(_file_records(staged)),
        }
    )
    if sides(state) != sides(before) or not before.node_lists:
        state = recounted(state, part_store)
    state, new_node_share = counted(state, added, part_store)
    state.parts = kept + added
    if before.lost and added:
        ticks = np.concatenate([part_store.read(part, ["time"])["time"] for part in added])
        state.lost = still_lost(before.lost, ticks)
    if kept != before.parts:
        state = recounted(state, part_store)

    reasons = count_reasons(staged.rejects) + Counter(
        {FORGOTTEN: count_rows(staged.parts) - count_rows(offered)}
    )
    result = _result(stored, state, staged, reasons, count_rows(added), count_rows(kept))
    if added or rejects or result.replaced:
        state.ingests = [
            *before.ingests,
            eraser.ingest(_record(number, result, staged, reasons, new_node_share)),
        ]
    states = {"current": state}
    if state.differs_from(before):
        states |= {"previous": before, "accepted": manifest.accepted or before}
    return manifest.model_copy(update=states), result


def _without_siblings(stored: list[Part], staged: Staged, eraser: Eraser) -> list[Part]:
    """A part of an export that comes late repeats none of its others, nor do rows appended to a table."""
    exports = {part.export for part in staged.parts} - {""}
    siblings = {eraser.name(log.name) for log in staged.skipped if log.export in exports}
    appended = [log for log in staged.logs if log.update == "append"]
    return [
        part
        for part in stored
        if part.file not in siblings and not any(came_from(part, log) for log in appended)
    ]


def _without_half_row(part: Part, staged: Staged, part_store: PartStore) -> list[Part]:
    if part.open_line is None or part.name not in staged.cut_short:
        return [part]
    return part_store.keeping(
        part, np.asarray(part_store.read(part, ["line"])["line"]) != part.open_line.number
    )


def _check_still_valid(state: State, plan: PendingIngest) -> None:
    """Another ingest or an undo may have come between staging and now."""
    stamps = state.stamps()
    mapping = state.mapping
    is_same_reading = (
        mapping is None or mapping == plan.staged_against or plan.staged.mapping.agrees_with(mapping)
    )
    has_moved = any(state.cursors.get(key) != plan.cursors.get(key) for key in plan.staged.cursors)
    if not is_same_reading or has_moved or any(log.stamp not in stamps for log in plan.staged.skipped):
        raise InputError(
            "Another command changed the store while the log was read. Nothing was added: run it again."
        )


def _check_stored_events(state: State, mapping: Mapping, staged: Staged, part_store: PartStore) -> None:
    """Features and event ids may be named later, if the events stored so far have them."""
    if state.mapping is None:
        return
    old, new = state.mapping.settings, mapping.settings
    if state.node_table and not staged.nodes and (old.graph == "bipartite") != (new.graph == "bipartite"):
        raise SettingsError("The stored node table has the sides of another kind of graph. Give it again.")
    if not staged.nodes and (new.node_features, new.node_text) != (old.node_features, old.node_text):
        raise SettingsError("Other node features or text need the node table again: add --set nodes=FILE.")
    features = [name for name in mapping.feature_names if name not in state.mapping.feature_names]
    needed = features + ([str(new.event_id)] if new.event_id and new.event_id != old.event_id else [])
    for part in state.parts if needed else ():
        for name in needed:
            if not part.stored_name(name):
                raise SettingsError(
                    f"The events stored from {part.file} have no column {name!r}. Leave it out."
                )
        if features and not (finite := all_finite(part_store.features(part, features))).all():
            line = part_store.read(part, ["line"])["line"][int(finite.argmin())]
            raise SettingsError(
                f"The event stored from {part.file}, line {line}, has no finite number in {', '.join(features[:5])}. "
                "Leave that feature out, or ingest the log with it into a new workspace."
            )


def _file_records(staged: Staged) -> dict[str, FileRecord]:
    records = [FileRecord(stamp=log.stamp or "", usable=0, rejected=0, anonymous=0) for log in staged.logs]
    for part in staged.parts:
        records[part.position].usable += part.rows
    for part in staged.rejects:
        records[part.position].rejected += part.rows
        records[part.position].anonymous += part.reasons.get(ANONYMOUS, 0)
    return {log.name: record for log, record in zip(staged.logs, records, strict=True) if log.stamp}


def _result(
    before: State, after: State, staged: Staged, reasons: Counter[str], added: int, kept: int
) -> IngestResult:
    records = {record.stamp: record for record in before.files.values()}
    skipped = [records[str(log.stamp)] for log in staged.skipped]
    usable = count_rows(staged.parts) - reasons[FORGOTTEN] + sum(record.usable for record in skipped)
    return IngestResult(
        events=count_rows(after.parts),
        nodes=after.nodes,
        added=added,
        duplicates=usable - added,
        rejected=reasons.total() + sum(record.rejected for record in skipped),
        anonymous=reasons[ANONYMOUS] + sum(record.anonymous for record in skipped),
        replaced=count_rows(before.parts) - kept,
        notes=tuple(staged.notes),
    )


def _record(
    number: int, result: IngestResult, staged: Staged, reasons: Counter[str], new_node_share: float | None
) -> IngestRecord:
    """Of the files that were read, so that one night's volume compares with another's."""
    read = count_rows(staged.parts) + count_rows(staged.rejects)
    return IngestRecord(
        number=number,
        at=datetime.now(UTC).isoformat(timespec="seconds"),
        files=len(staged.logs),
        read=read,
        added=result.added,
        duplicates=read - result.added - reasons.total(),
        rejected=reasons.total(),
        anonymous=reasons[ANONYMOUS],
        replaced=result.replaced,
        events=result.events,
        nodes=result.nodes,
        rejects=dict(reasons),
        new_node_share=new_node_share,
        notes=staged.notes,
    )

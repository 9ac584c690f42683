"""Bring back the rows of damaged parts from the logs of an ingest, as if they had never been lost."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...pipelines.ingest.duplicates import new_events, new_rejects, not_superseded
from ...pipelines.ingest.parts import Part, PartStore
from ...pipelines.ingest.staging import Staged
from ..errors import DamageError
from .damage import (
    EVENTS,
    NODE_LIST,
    NODE_TABLE,
    ORIGINAL,
    CheckedPartStore,
    StoredFile,
    damage_error,
    damaged,
)
from .erasure import Eraser
from .manifest import Manifest, State
from .merging import PendingIngest, merge
from .result import IngestResult


def mend_and_merge(manifest: Manifest, plan: PendingIngest, *folders: Path) -> tuple[Manifest, IngestResult]:
    """An ordinary ingest checks the bytes only of the files that it opens."""
    part_store = PartStore(*folders)
    stamps = set() if plan.replace else manifest.current.stamps()
    rest = plan.model_copy(update={"staged": plan.staged.skipping(stamps)})
    lists = damaged(manifest.live_states(), part_store, True, [NODE_LIST])
    manifest = manifest.with_states(lambda state: state.replacing({file.part.name: None for file in lists}))
    if rest.staged == plan.staged and not damaged(manifest.live_states(), part_store, False, ORIGINAL):
        with suppress(DamageError):
            return merge(manifest, rest, CheckedPartStore(manifest, *folders))
    manifest, notes = _mended(manifest, plan.staged, part_store)
    rest.staged.notes = [*rest.staged.notes, *notes]
    return merge(manifest, rest, part_store)


def _mended(manifest: Manifest, staged: Staged, part_store: PartStore) -> tuple[Manifest, list[str]]:
    """Raises unless the current state ends up whole."""
    files = damaged(manifest.live_states(), part_store, True, ORIGINAL)
    eraser, lost = Eraser(manifest.forgotten, part_store), {file.part.name for file in files}
    restored: dict[str, Part | None] = {}
    for file in files:
        name = file.part.name
        if file.holds == NODE_TABLE:
            found = eraser.nodes(staged.nodes)
        else:
            state = next(state for state in manifest.live_states() if name in state.names())
            whole = state.replacing(dict.fromkeys(lost) | restored)
            offered = eraser.rows(staged.parts if file.holds == EVENTS else staged.rejects)
            found = _restored(file, offered, whole, part_store)
        if found:
            restored[name] = found
    manifest = manifest.with_states(lambda state: state.replacing(restored))
    current = manifest.current.names()
    if still_lost := [file for file in files if file.part.name in current]:
        raise damage_error(still_lost)
    return manifest, [f"Restored {file.contents()}." for file in files if file.part.name in restored]


def _restored(file: StoredFile, offered: list[Part], whole: State, part_store: PartStore) -> Part | None:
    """Only the very same rows will do: others would enter the past without a feed check."""
    lost = file.part
    offered = [part for part in offered if part.first <= lost.last and lost.first <= part.last]
    offered.sort(key=lambda part: part.digest != lost.digest)
    for pool in _pools(file, offered, whole, part_store):
        for table in _stretches(lost, pool, part_store):
            found = part_store.write(table, lost)
            if found.digest == lost.digest:
                return found
            if found.checksum == lost.checksum:  # on other lines, as in a longer export
                return found.model_copy(update={"open_line": None})
            part_store.path(found.name).unlink()
    return None


def _pools(
    file: StoredFile, offered: list[Part], whole: State, part_store: PartStore
) -> Iterator[list[Part]]:
    """The offered rows as they are, then without what repeats and corrections took from the lost part."""
    yield offered
    if file.holds != EVENTS:
        yield new_rejects(offered, whole.rejects, part_store)
        return
    event_id = whole.mapping and whole.mapping.settings.event_id
    yield new_events(offered, whole.parts, part_store, event_id)
    later = {
        record.number for record in whole.ingests if record.replaced and record.number > file.part.ingest
    }
    if corrections := [part for part in whole.parts if part.ingest in later]:
        kept = not_superseded(offered, corrections, part_store, event_id)
        yield new_events(kept, whole.parts, part_store, event_id)


def _stretches(lost: Part, pool: Sequence[Part], part_store: PartStore) -> Iterator[pa.Table]:
    """From the start of each part on, as many of its log's rows as were lost, within their times."""
    for start, first in enumerate(pool):
        tables, wanted = [], lost.rows
        for part in pool[start:]:
            if wanted and (part.position, part.columns) == (first.position, lost.columns):
                table = part_store.read(part)
                ticks = np.asarray(table["time"])
                within = (lost.first <= ticks) & (ticks <= lost.last)
                tables.append((table if within.all() else table.filter(within))[:wanted])
                wanted -= tables[-1].num_rows
        if not wanted:
            yield pa.concat_tables(tables)

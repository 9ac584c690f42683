"""Make a damaged store usable again, with whatever is still whole. Nothing is deleted."""

from pathlib import Path

from ...pipelines.ingest.parts import PartStore
from ..errors import DamageError
from . import disk
from .aside import ASIDE, DAMAGED, copy_aside, move_aside, strays
from .census import recounted
from .damage import NODE_LIST, NODE_TABLE, StoredFile, damaged, without_broken_undo
from .manifest import Manifest, State


def repair(folder: Path, scratch: Path) -> list[str]:
    """Sentences on what was done."""
    return _repair_manifest(folder) + _repair_parts(folder, scratch)


def _repair_manifest(folder: Path) -> list[str]:
    try:
        manifest = disk.load(folder)
    except DamageError:
        return _restore_manifest(folder)
    disk.tidy(folder)
    try:
        disk.check_copy(folder)
    except DamageError:
        disk.switch(manifest, folder)
        return [f"Wrote {folder / disk.COPY} again from the manifest."]
    return []


def _restore_manifest(folder: Path) -> list[str]:
    try:
        manifest = disk.read_manifest(folder / disk.COPY)
        done = [f"Restored {folder / disk.MANIFEST} from its copy, with the forgotten ids."]
    except DamageError:
        copy_aside(folder / disk.COPY)
        manifest = Manifest()
        done = [
            f"{folder / disk.MANIFEST} is lost and has no usable copy, so the store is now empty. "
            "Ingest the logs again, and then forget again every id that was forgotten."
        ]
    copy_aside(folder / disk.MANIFEST)
    (folder / disk.JOURNAL).unlink(missing_ok=True)  # it was written for the manifest that is lost
    unlisted = strays(manifest, folder)
    for path in unlisted:
        move_aside(path)
    disk.switch(manifest, folder)
    if unlisted:
        done.append(f"Moved the files that no manifest lists to {folder / ASIDE}: {len(unlisted):,} in all.")
    return done


def _repair_parts(folder: Path, scratch: Path) -> list[str]:
    manifest, part_store = disk.load(folder), PartStore(scratch, folder)
    files = damaged(manifest.states().values(), part_store, thorough=True)
    if not files:
        return []
    live = {name for state in manifest.live_states() for name in state.names()}
    repaired = without_broken_undo(manifest, part_store)
    done = [_outcome(file) for file in files if file.part.name in live or file.holds == NODE_LIST]
    if manifest.previous and not repaired.previous:
        done.append("The last ingest can no longer be undone: a file of the state before it is damaged.")
    repaired = repaired.with_states(lambda state: _without(files, state, part_store))
    for file in files:
        move_aside(file.path, DAMAGED)
    disk.save(repaired, folder, scratch)
    return done


def _without(files: list[StoredFile], state: State, part_store: PartStore) -> State:
    names = state.names() & {file.part.name for file in files}
    if not names:
        return state
    records = state.files
    if logs := {part.file for part in state.parts + state.rejects if part.name in names}:
        # Any log may repeat the lost rows, but reading a corrected one again would undo its correction.
        is_corrected = any(record.replaced for record in state.ingests)
        records = {log: record for log, record in records.items() if is_corrected and log not in logs}
    lost = state.lost + [part for part in state.parts if part.name in names]
    rest = state.replacing(dict.fromkeys(names)).model_copy(
        update={"files": records, "cursors": {}, "lost": lost}
    )
    return recounted(rest, part_store)


def _outcome(file: StoredFile) -> str:
    if file.holds == NODE_LIST:
        return f"{file.path} is {file.fault}. Rebuilt that list of nodes from the events."
    moved = f" Moved it to {file.path.parent / ASIDE}." if file.path.exists() else ""
    way_back = "Add --set nodes=FILE to an ingest" if file.holds == NODE_TABLE else "Ingest that log again"
    return f"{file}{moved} The store goes on without them. {way_back} to bring them back."

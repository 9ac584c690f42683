"""The manifest on disk. Replacing it is the only step that changes the store.

No file is deleted unless a manifest named it. Before a change, the journal lists the files that are about to
come and to go, so that the next change can finish the tidying of one that was killed.
"""

import json
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from ...pipelines.errors import InputError
from ..errors import DamageError
from ..files import flush, replace_text
from .manifest import FORMAT, Manifest

MANIFEST, COPY, JOURNAL = "manifest.json", "manifest.copy.json", "journal.json"
_SEAL = b'{"checksum":"'


def part_files(folder: Path) -> list[Path]:
    return list(folder.glob("[0-9a-f]" * 32 + ".parquet"))


def has_store(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or (folder / COPY).exists() or bool(part_files(folder))


def load(folder: Path) -> Manifest:
    return read_manifest(folder / MANIFEST) if has_store(folder) else Manifest()


def read_manifest(path: Path) -> Manifest:
    try:
        written = path.read_bytes()
        content, is_sealed = json.loads(written), written.startswith(_SEAL)
        if not is_sealed or written == _sealed(b"{" + written.partition(b",")[2]):
            if content["format"] > FORMAT:
                raise InputError(f"A later release wrote the events in {path.parent}. Upgrade tidegraph.")
            if is_sealed or (
                content["format"] == 1 and "forgotten" in content and "parts" in content["current"]
            ):
                return Manifest.model_validate(content | {"format": FORMAT})
    except InputError:
        raise
    except FileNotFoundError, ValueError, KeyError, TypeError:
        pass
    fault = "damaged" if path.exists() else "missing"
    raise DamageError(f"{path} is {fault}. Nothing was deleted: run `tidegraph repair`.")


def check_copy(folder: Path) -> None:
    """Format 1 has no copy, and a change that is under way may not have written it yet."""
    if has_store(folder) and _is_sealed(folder / MANIFEST) and not (folder / JOURNAL).exists():
        read_manifest(folder / COPY)


def save(manifest: Manifest, folder: Path, scratch: Path | None = None) -> None:
    """Bring in the new files from `scratch`, switch to them at once, and remove what no longer counts."""
    tidy(folder)
    before = load(folder).names()
    try:
        replace_text(folder / JOURNAL, json.dumps(sorted(before ^ manifest.names())))
        if not has_store(folder):  # parts without a manifest would look like damage
            switch(Manifest(), folder)
        flush(folder)
        if scratch:
            for name in manifest.names() - before:
                _adopt(scratch / name, folder / name)
        switch(manifest, folder)
    finally:
        tidy(folder)


def switch(manifest: Manifest, folder: Path) -> None:
    """Both drafts are written first, so that a full disk changes neither file."""
    text = _sealed(manifest.model_dump_json().encode()).decode()
    drafts = {name: _draft(folder / name) for name in (MANIFEST, COPY)}
    for draft in drafts.values():
        draft.write_text(text, encoding="utf-8")
    flush(*drafts.values(), folder)
    for name, draft in drafts.items():
        draft.replace(folder / name)
        flush(folder)


def tidy(folder: Path) -> None:
    """Finish a change, whether it went through, failed or was killed."""
    for name in (MANIFEST, COPY, JOURNAL):
        _draft(folder / name).unlink(missing_ok=True)
    manifest, copy, journal = folder / MANIFEST, folder / COPY, folder / JOURNAL
    if not journal.exists():
        return
    wanted = load(folder).names()
    if _is_sealed(manifest) and not (copy.exists() and copy.read_bytes() == manifest.read_bytes()):
        replace_text(copy, manifest.read_text("utf-8"))
    with suppress(ValueError, TypeError):  # a damaged journal accounts for nothing
        unwanted = set(json.loads(journal.read_bytes())) - wanted
        for path in part_files(folder):
            if path.name in unwanted:
                path.unlink()
    journal.unlink()


def _sealed(content: bytes) -> bytes:
    """With a checksum as its first key: a changed digit would still be valid JSON."""
    return b'%b%08x",%b' % (_SEAL, zlib.crc32(content), content[1:])


def _is_sealed(path: Path) -> bool:
    return path.exists() and path.read_bytes().startswith(_SEAL)


def _draft(path: Path) -> Path:
    return path.with_name(f"{path.name}.draft")


def _adopt(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)  # half a copy, from an earlier try of this commit
    try:
        os.link(source, target)
    except OSError:  # another file system
        shutil.copyfile(source, target)
    flush(target)

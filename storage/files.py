"""Writing files so that neither a kill nor a power cut leaves half of one."""

import filecmp
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def flush(*paths: Path) -> None:
    """Have files or folders reach the disk, so that a power cut cannot undo them."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace_text(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.draft")
    draft.write_text(text, "utf-8")
    flush(draft)
    draft.replace(path)


def replace_file(path: Path, original: Path, twins: Iterable[Path]) -> None:
    """With a hard link to a twin that has the same bytes, or else with a copy. Other links keep what they had."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (draft := path.with_name(f"{path.name}.draft")).unlink(missing_ok=True)
    for twin in twins:
        with suppress(OSError):
            if twin != path and (twin == original or filecmp.cmp(twin, original, shallow=False)):
                draft.hardlink_to(twin)
                break
    else:
        shutil.copyfile(original, draft)
    draft.replace(path)
    draft.unlink(missing_ok=True)  # a rename does nothing where both names are links to one file

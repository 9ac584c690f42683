"""Writing files so that neither a kill nor a power cut leaves half of one."""

import os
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

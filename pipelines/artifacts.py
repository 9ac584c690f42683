"""The stored form of everything a report shows: one small, versioned JSON file a subject."""

import json
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from .errors import InputError

FORMAT = 1


def write_artifact(folder: Path, name: str, content: Any) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.json"
    stored = {"format": FORMAT, "content": content}
    path.write_bytes(to_json(stored, inf_nan_mode="null", fallback=lambda array: array.tolist()))
    return path


def write_artifacts(folder: Path, **contents: Any) -> None:
    """Write each content that is not None under its name, and leave the folder's other files as they are."""
    for name, content in contents.items():
        if content is not None:
            write_artifact(folder, name, content)


def read_artifact(folder: Path, name: str) -> Any:
    """The content, or None where the run has no such artifact."""
    path = folder / f"{name}.json"
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= FORMAT:
            return stored["content"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The artifact {path} is damaged. Restore it, or run the pipeline again.") from None
    raise InputError(f"The artifact {path} was written by a later release. Upgrade tidegraph to read it.")


def require_artifact(folder: Path, name: str) -> Any:
    if (content := read_artifact(folder, name)) is None:
        raise InputError(f"There is no {name}.json in {folder}. Name a run that finished.")
    return content

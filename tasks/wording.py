"""Settings, and how they have changed, in words."""

import json
from collections.abc import Mapping
from typing import Any

from ..pipelines.models import DEFAULT_MODEL
from .config import FILES, ID_FILTERS


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}: {spelled(name, old.get(name))} -> {spelled(name, new.get(name))}"
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]


def spelled(name: str, value: Any) -> str:
    """Listed ids are only counted, because these words reach reports, which outlive an erasure."""
    if value is None:
        return (
            DEFAULT_MODEL
            if name == "model"
            else "none"
            if name in ("where", "goal", "value", *FILES)
            else "default"
        )
    if name == "lists" and isinstance(value, dict):
        return ", ".join(f"{each} ({_filters(own)})" for each, own in value.items()) or "none"
    if name in ("allow", "block", *ID_FILTERS) and isinstance(value, list):
        files = [str(entry["file"]) for entry in value if isinstance(entry, dict)]
        count = len(value) - len(files)
        return " and ".join([*files, f"{count:,} id{'s' * (count != 1)}"])
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _filters(own: Any) -> str:
    filters = own.items() if isinstance(own, dict) else ()
    return ", ".join(f"{name}={spelled(name, value)}" for name, value in filters if value is not None)

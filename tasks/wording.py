"""Settings, and how they have changed, in words."""

import json
from collections.abc import Mapping
from typing import Any

from ..pipelines.models import DEFAULT_MODEL
from .config import FILES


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
            DEFAULT_MODEL if name == "model" else "none" if name in ("where", "goal", *FILES) else "default"
        )
    if name in ("allow", "block") and isinstance(value, list):
        files = [str(entry["file"]) for entry in value if isinstance(entry, dict)]
        count = len(value) - len(files)
        return " and ".join([*files, f"{count:,} id{'s' * (count != 1)}"])
    return value if isinstance(value, str) else json.dumps(value, default=str)

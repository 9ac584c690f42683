"""A commented settings file for a log."""

import json
import os
from typing import Any

from .credentials import redact
from .reading import checked
from .settings import LogSettings
from .staging import Stored

_EXAMPLES = {
    "kind": "event_type",
    "features": ["price"],
    "event_id": "id",
    "anonymous": ["guest"],
    "split": ";",
    "fill_down": True,
    "one_export": True,
    "time_format": "%y/%m/%d %H:%M",
    "time_unit": "s",
    "timezone": "Europe/Berlin",
    "day_first": True,
    "keep_outliers": True,
    "decimal": ",",
    "separator": ";",
    "quote": "none",
    "escape": "\\",
    "header": True,
    "encoding": "cp1252",
    "sheet": "Sheet1",
    "query": "FROM clicks",
    "watermark": "loaded_at",
    "overlap": "7d",
    "nodes": "nodes.csv",
    "node_query": "SELECT * FROM products",
    "node_features": ["age"],
    "node_text": ["title", "brand"],
    "checks": "checks.py:events",
    "node_checks": "checks.py:products",
    "max_rejected": 0.01,
}


def config_text(logs: Any, settings: LogSettings) -> str:
    """What was given and what the log settles, with the other log settings as comments."""
    listed = list(logs) if isinstance(logs, list | tuple) else [logs]
    with checked(listed, settings, Stored(None, (), ())) as (staged, _):
        chosen = dict(staged.mapping.settings) | {"nodes": settings.nodes and redact(settings.nodes)}
    chosen["node_checks"] = settings.node_checks
    names = [os.fspath(log) for log in listed]
    lines = [f"# The log's columns: {_toml(staged.mapping.columns[:40])}", ""]
    lines += ["# Files, folders, globs or URLs."]
    if any(redact(name) != name for name in names):
        lines += ["# Credentials were left out: pass them through the environment."]
    lines += [f"logs = {_toml([redact(name) for name in names])}"]
    for name, field in LogSettings.model_fields.items():
        is_set = chosen[name] != field.default
        lines += ["", f"# {field.description}"]
        lines += [f"{name} = {_toml(chosen[name])}" if is_set else f"# {name} = {_toml(_EXAMPLES[name])}"]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    """TOML writes strings, numbers, booleans and lists as JSON does, except for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

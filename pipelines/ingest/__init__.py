"""From raw logs to validated events. The functions load on first use, so that settings import quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .credentials import redact
from .settings import LogSettings

if TYPE_CHECKING:
    from .conditions import select
    from .reading import read_events
    from .template import config_text

_HOMES = {"config_text": "template", "read_events": "reading", "select": "conditions"}

__all__ = ["LogSettings", "config_text", "read_events", "redact", "select"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)

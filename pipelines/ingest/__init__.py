"""From raw logs to validated events. The functions load on first use, so that settings import quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .settings import LogSettings

if TYPE_CHECKING:
    from .conditions import select
    from .reading import read_events

_HOMES = {"read_events": "reading", "select": "conditions"}

__all__ = ["LogSettings", "read_events", "select"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)

"""The entries of `publish_to`, as they are used and as they are remembered."""

import os
import re
from pathlib import Path
from typing import Any

from ..pipelines.ingest.credentials import without_password
from .config import FROM_ENVIRONMENT, SCHEDULE_SECRET, located


def listed(given: Any) -> list[Any]:
    """With absolute paths, since tomorrow's run may start in another folder."""
    entries = given if isinstance(given, list | tuple) else [given] if given else []
    return [located(_without_schedules_name(entry), Path.cwd()) for entry in entries]


def storable(destination: str) -> str:
    from ..pipelines.ingest.feeds.adbc import driver_of

    if "://" not in destination:
        return destination
    if driver_of(destination):
        return without_password(destination)
    return re.sub(r"(?<=://)[^/:@]*:.*@|(?:(?<=http://)|(?<=https://))[^/]*@|\?.*=.*", "", destination)


def _without_schedules_name(entry: Any) -> Any:
    """No other command has the variable in which a schedule keeps a URL."""
    is_hidden = isinstance(entry, str) and entry.startswith(FROM_ENVIRONMENT + SCHEDULE_SECRET)
    return os.environ.get(entry.removeprefix(FROM_ENVIRONMENT), entry) if is_hidden else entry

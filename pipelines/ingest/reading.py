"""Read a log into memory, through the same steps as an ingest into a workspace."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..events import Events
from .assembly import assemble
from .conditions import select
from .duplicates import new_events
from .parts import PartStore, count_reasons
from .rejects import SET_ASIDE
from .settings import LogSettings
from .staging import Staged, Stored, stage
from .validation import validate

logger = logging.getLogger("tidegraph")


def read_events(
    log: Any,
    *,
    where: str | None = None,
    goal: str | None = None,
    value: str | None = None,
    **log_settings: Any,
) -> Events:
    """`log` is a path, glob, folder, URL, database, data frame, Arrow table or DuckDB query, or a list of those.

    Inferred choices and rows set aside go to the `tidegraph` logger as information, bad rows as a warning.
    """
    with checked(log, LogSettings.parse(log_settings)) as (staged, part_store):
        settings = staged.mapping.settings
        parts = new_events(staged.parts, (), part_store, settings.event_id, ask=settings.one_export is None)
        events = assemble(parts, staged.nodes, staged.mapping, part_store)
    for note in staged.notes:
        logger.info(note)
    for reason, count in count_reasons(staged.rejects).items():
        logger.log(
            logging.INFO if reason in SET_ASIDE else logging.WARNING, "Left out %d × %s.", count, reason
        )
    return select(events, where, goal, value)


@contextmanager
def checked(
    log: Any, settings: LogSettings, stored: Stored | None = None
) -> Iterator[tuple[Staged, PartStore]]:
    with tempfile.TemporaryDirectory(prefix="tidegraph-") as scratch:
        part_store = PartStore(Path(scratch))
        yield validate(stage(log, settings, part_store, stored), part_store), part_store

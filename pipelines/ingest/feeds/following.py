"""Keep the store in step with its feeds: where to go on, and which stored rows they no longer have."""

from collections.abc import Sequence

import numpy as np

from ..duplicates import KeyFor, content_key, new_events, repeats
from ..parts import Part, PartStore
from ..staging import Staged, StagedFile
from .feed import Update


def in_step(
    stored: Sequence[Part], offered: Sequence[Part], staged: Staged, part_store: PartStore, key_for: KeyFor
) -> list[Part]:
    """`stored` without the rows that their feed has deleted or changed. Rejected rows are not revised."""
    kept = list(stored)
    for log in staged.logs:
        if log.update == "snapshot" or (log.update == "revise" and key_for is content_key):
            own = [part for part in kept if came_from(part, log)]
            rest = _still_current(
                own, [part for part in offered if part.export == log.export], log.update, part_store, key_for
            )
            kept = [new for part in kept for new in rest.get(part.name, [part])]
    return kept


def came_from(part: Part, log: StagedFile) -> bool:
    """A Delta table may have been made anew in its place, and earlier releases read its folder as files."""
    return part.export == log.export or (
        log.update != "revise" and f"{part.file}/".startswith(f"{log.name}/")
    )


def _still_current(
    stored: Sequence[Part], offered: Sequence[Part], update: Update, part_store: PartStore, key_for: KeyFor
) -> dict[str, list[Part]]:
    """A query's row that is gone stays, since tables are purged. One whose other columns differ has been revised."""
    as_one = [part.model_copy(update={"export": "stored"}) for part in stored]
    unchanged = repeats(as_one, offered, part_store, key_for)
    gone = [
        np.isin(np.arange(part.rows), unchanged.get(number, []), invert=True)
        for number, part in enumerate(stored)
    ]
    if update == "revise":
        # Only a row that is new can be a revision, and only of one that is gone.
        new = new_events(offered, stored, part_store, None)
        old = {
            number: some
            for number, part in enumerate(as_one)
            for some in part_store.keeping(part, gone[number])
        }
        revised = repeats(list(old.values()), new, part_store, lambda _: lambda _: "''")
        for place, number in enumerate(old):
            gone[number] = np.isin(
                np.arange(len(gone[number])), np.flatnonzero(gone[number])[revised.get(place, [])]
            )
    return {part.name: part_store.keeping(part, ~rows) for part, rows in zip(stored, gone, strict=True)}

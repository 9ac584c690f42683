"""Keep the store in step with its feeds: where to go on, and which stored rows they no longer have."""

from collections.abc import Sequence

import numpy as np

from ..duplicates import KeyFor, content_key, repeats
from ..parts import Part, PartStore
from ..staging import Staged
from .feed import Update


def in_step(
    stored: Sequence[Part], offered: Sequence[Part], staged: Staged, part_store: PartStore, key_for: KeyFor
) -> list[Part]:
    """`stored` without the rows that their feed has deleted or changed. Rejected rows are not revised."""
    kept = list(stored)
    for log in staged.logs:
        if log.update == "snapshot" or (log.update == "revise" and key_for is content_key):
            # Earlier releases read a Delta table's folder as files.
            own = [part for part in kept if part.export == log.export or part.file.startswith(f"{log.name}/")]
            rest = _still_current(
                own, [part for part in offered if part.export == log.export], log.update, part_store, key_for
            )
            kept = [new for part in kept for new in rest.get(part.name, [part])]
    return kept


def _still_current(
    stored: Sequence[Part], offered: Sequence[Part], update: Update, part_store: PartStore, key_for: KeyFor
) -> dict[str, list[Part]]:
    """A query's row that is gone stays, since tables are purged. One whose other columns differ has been revised."""
    as_one = [part.model_copy(update={"export": "stored"}) for part in stored]
    unchanged = repeats(as_one, offered, part_store, key_for)
    revised = repeats(as_one, offered, part_store, lambda _: lambda _: "''") if update == "revise" else {}
    kept = {}
    for number, part in enumerate(stored):
        stays = np.full(part.rows, update == "revise")
        stays[revised.get(number, [])] = False
        stays[unchanged.get(number, [])] = True
        kept[part.name] = part_store.keeping(part, stays)
    return kept

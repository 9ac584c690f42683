"""How far the unchecked ingests changed the past."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...pipelines.duck import connect, parquet_files
from ...pipelines.ingest.parts import Part, PartStore, count_rows
from .manifest import State

STRAGGLERS = 10


@dataclass(frozen=True)
class Rewrite:
    """`added` and `removed` count events dated before the newest accepted one, by source, target and time."""

    past: int  # the accepted events
    added: int
    removed: int


def compare(accepted: State, current: State, part_store: PartStore) -> Rewrite:
    past, newest = count_rows(accepted.parts), accepted.newest()
    if newest is None:
        return Rewrite(past, 0, 0)
    new, old = _only_in(current.parts, accepted.parts), _only_in(accepted.parts, current.parts)
    signed = [
        f"SELECT source, target, time, {sign} AS sign FROM {parquet_files(paths)}"
        for sign, parts in ((1, new), (-1, old))
        if (paths := [part_store.path(part.name) for part in parts if part.first < newest])
    ]
    if not signed:
        return Rewrite(past, 0, 0)
    with tempfile.TemporaryDirectory(prefix="tidegraph-") as spill, connect(Path(spill)) as connection:
        differences = connection.sql(
            f"""SELECT time, sum(sign)::BIGINT AS surplus FROM ({" UNION ALL ".join(signed)})
                WHERE time < {newest} GROUP BY source, target, time HAVING surplus <> 0"""
        ).to_arrow_table()
    surplus = np.asarray(differences["surplus"])
    added = np.repeat(np.asarray(differences["time"]), surplus.clip(min=0))
    returned = count_rows(accepted.lost) - count_rows(still_lost(accepted.lost, added))
    return Rewrite(past, len(added) - returned, -int(surplus.clip(max=0).sum()))


def checked_until(accepted: State, current: State, part_store: PartStore) -> int | None:
    """The time after which events count as new. A few accepted rows that are dated ahead do not put it off."""
    newest, new = accepted.newest(), _only_in(current.parts, accepted.parts)
    if newest is None or (first := min((part.first for part in new), default=newest + 1)) > newest:
        return newest
    latest = sorted(accepted.parts, key=lambda part: part.last)[-STRAGGLERS:]
    times = np.sort(np.concatenate([part_store.read(part, ["time"])["time"] for part in latest]))
    return max(first - 1, int(times[-STRAGGLERS:][0]))


def still_lost(lost: Sequence[Part], ticks: np.ndarray) -> list[Part]:
    """New events within the times of a lost part count as its own coming back, up to its size."""
    left = []
    for part in lost:
        returned = np.flatnonzero((part.first <= ticks) & (ticks <= part.last))[: part.rows]
        ticks = np.delete(ticks, returned)
        if len(returned) < part.rows:
            left.append(part.model_copy(update={"rows": part.rows - len(returned)}))
    return left


def _only_in(parts: Sequence[Part], others: Sequence[Part]) -> list[Part]:
    """By content, since a correction may write the same bytes under another name."""
    by_digest = {part.digest: part for part in parts}
    surplus = Counter(part.digest for part in parts) - Counter(part.digest for part in others)
    return [by_digest[digest] for digest in surplus.elements()]

"""The weighted snapshots of a log's training events."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..duck import connect_shared
from ..errors import SettingsError
from ..graph import Dataset, EventLog
from ..graph.periods import PeriodIndex

if TYPE_CHECKING:
    from ..models.dysat import DySATSettings

MOST_SNAPSHOTS = 10_000
EVENTS_AT_ONCE = 500_000  # in one query, rounded to whole snapshots


def build_snapshots(dataset: Dataset, settings: "DySATSettings") -> dict[str, np.ndarray]:
    """Arrays for `graph.snapshots.prepared_snapshots`. `bounds` divide the events, and `cuts` the links."""
    log = dataset.history.log[: dataset.train_stop]
    period_index = PeriodIndex(settings.periods(dataset.schema)).follow(log)
    if len(period_index) > MOST_SNAPSHOTS:
        raise SettingsError(
            f"These settings cut the training events into {len(period_index):,} snapshots, and the limit is "
            f"{MOST_SNAPSHOTS:,}. Raise period or snapshot_events, or lower snapshots."
        )
    bounds = np.append(period_index.starts, len(log))
    groups = np.unique(np.searchsorted(bounds, np.arange(0, len(log), EVENTS_AT_ONCE)))
    parts = [
        _links(log, bounds[first : last + 1]) for first, last in pairwise(np.union1d(groups, len(bounds) - 1))
    ]
    links = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    cuts = np.searchsorted(links.pop("start"), bounds[1:-1])
    return {f"snapshot_{name}": column for name, column in (links | {"bounds": bounds, "cuts": cuts}).items()}


def _links(log: EventLog, bounds: np.ndarray) -> dict[str, np.ndarray]:
    events, starts = log[bounds[0] : bounds[-1]], bounds[:-1].repeat(np.diff(bounds))
    with connect_shared() as db:
        db.register("log", pa.table({"start": starts, "source": events.source, "target": events.target}))
        links = db.sql("""
            SELECT start, source, target, count(*)::INTEGER AS weight
            FROM (SELECT start, source, target FROM log UNION ALL SELECT start, target, source FROM log)
            WHERE source <> target
            GROUP BY ALL ORDER BY start, source, weight DESC, target""").fetchnumpy()
    return {name: np.asarray(column) for name, column in links.items()}

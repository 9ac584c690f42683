"""The weighted snapshots of a log's training events."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..duck import connect
from ..errors import SettingsError
from ..graph import Dataset
from ..graph.periods import Timeline

if TYPE_CHECKING:
    from ..models.dysat import DySATSettings

MOST_SNAPSHOTS = 10_000


def build_snapshots(dataset: Dataset, settings: "DySATSettings") -> dict[str, np.ndarray]:
    """Arrays for `graph.snapshots.prepared_snapshots`. A snapshot is named by the position it starts at."""
    log = dataset.history.log[: dataset.train_stop]
    timeline = Timeline(settings.periods(dataset.schema)).follow(log)
    if len(timeline) > MOST_SNAPSHOTS:
        raise SettingsError(
            f"These settings cut the training events into {len(timeline):,} snapshots, and the limit is "
            f"{MOST_SNAPSHOTS:,}. Raise period or snapshot_events, or lower snapshots."
        )
    bounds = np.append(timeline.starts, len(log))
    with connect() as db:
        starts = timeline.starts.repeat(np.diff(bounds))
        db.register("log", pa.table({"start": starts, "source": log.source, "target": log.target}))
        links = db.sql("""
            SELECT start, source, target, count(*) AS weight
            FROM (SELECT start, source, target FROM log UNION ALL SELECT start, target, source FROM log)
            WHERE source <> target
            GROUP BY ALL ORDER BY start, source, weight DESC, target""").fetchnumpy()
    return {f"snapshot_{name}": np.asarray(column) for name, column in (links | {"bounds": bounds}).items()}

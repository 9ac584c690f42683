"""Generated logs whose communities are known, and may change."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tidegraph.pipelines.clock import SECOND, Clock
from tidegraph.pipelines.events import Events, GraphKind

ABSENT = -1


def planted_log(
    phases: Sequence[tuple[np.ndarray, int]],
    loyalty: float = 0.85,
    seed: int = 0,
    graph: GraphKind = "undirected",
) -> Events:
    """Each phase gives every node's community, or ABSENT, and a number of events. A node's id is its place."""
    rng, parts = np.random.default_rng(seed), []
    for communities, events in phases:
        present = np.flatnonzero(communities != ABSENT)
        present = present[np.argsort(communities[present], kind="stable")]
        source, stranger = rng.choice(present, (2, events))
        first, stop = (
            np.searchsorted(communities[present], communities[source], edge) for edge in ("left", "right")
        )
        parts.append(
            [source, np.where(rng.random(events) < loyalty, present[rng.integers(first, stop)], stranger)]
        )
    source, target = (pa.array(ends).cast(pa.string()) for ends in np.hstack(parts))
    table = pa.table({"source": source, "target": target, "time": np.arange(len(source)) * SECOND})
    return Events(table, graph, Clock(calendar=False))


def drifting_log(nodes: int, k: int, events: int, change_at: float, seed: int) -> tuple[Events, np.ndarray]:
    """A log in which 30% of the nodes join another community part of the way through, and where they end up."""
    rng = np.random.default_rng(seed)
    before = rng.integers(k, size=nodes)
    after = np.where(rng.random(nodes) < 0.3, (before + rng.integers(1, k, nodes)) % k, before)
    early = round(events * change_at)
    return planted_log([(before, early), (after, events - early)], 0.8, seed), after

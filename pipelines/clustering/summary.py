"""What the report draws, as plain values whose size does not grow with the log."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..kmeans import sample_rows
from .consensus import cluster_means
from .input import ClusterInput
from .layout import flat_map
from .measures import counts
from .partition import Partition
from .segments import recent_from
from .timeline import Timeline, gone_quiet

MOST_SHOWN = 30  # clusters; the smaller ones are summed up as one
MAP_POINTS, FEWEST_MAP_POINTS = 3000, 20  # in all, and of a cluster
MOVERS = 12
ACTIVITY_BINS = 48
OTHERS, NEWCOMERS = "others", "newcomers"


class Summary:
    """A node appears only as a dictionary with `node`, `side` and `name` in a list, where erasure finds it."""

    def __init__(
        self, cluster_input: ClusterInput, points: np.ndarray, found: Partition, homes: np.ndarray
    ) -> None:
        """`homes` gives every node a cluster: its own or, on a side that is not clustered, its partners'."""
        self.cluster_input, self.points, self.found, self.homes = cluster_input, points, found, homes
        self.k = int(found.labels.max()) + 1
        self.shown = min(self.k, MOST_SHOWN)
        self.clock = cluster_input.dataset.schema.clock
        self.actors = homes[cluster_input.log.ends[:, cluster_input.roles]]

    def describe(self, ids: np.ndarray, history: Timeline, rng: np.random.Generator) -> dict[str, Any]:
        """`ids` are those of the timeline's groups."""
        log, keys = self.cluster_input.log, [*ids[: self.shown].tolist(), OTHERS]
        rows = np.minimum(self.homes[log.ends], self.shown)
        size = self.shown + (self.k > self.shown)
        bins, starts = self._activity_bins()
        actors = np.minimum(self.actors, self.shown).ravel()
        return {
            "graph": self.cluster_input.dataset.schema.graph,
            "events": len(log),
            "first": self.clock.written(log.time[0]),
            "last": self.clock.written(log.time[-1]),
            "keys": keys[:size],
            "sizes": np.bincount(np.minimum(self.found.labels, self.shown)).tolist(),
            "traffic": counts(rows[:, 0], rows[:, 1], (size, size)).tolist(),
            "activity": {
                "start": starts,
                "events": counts(actors, bins.repeat(self.actors.shape[1]), (size, len(starts))).tolist(),
            },
            "active_since": self.clock.written(recent_from(self.cluster_input)),
            "map": self._map(rng),
            "timeline": self._timeline(ids, history),
        }

    def _activity_bins(self) -> tuple[np.ndarray, list[Any]]:
        time = self.cluster_input.log.time
        count = min(ACTIVITY_BINS, int(np.count_nonzero(np.diff(time))) + 1)
        width = (int(time[-1]) - int(time[0])) // count + 1
        return (time - time[0]) // width, [
            self.clock.written(time[0] + width * step) for step in range(count)
        ]

    def _map(self, rng: np.random.Generator) -> list[list[dict[str, Any]]]:
        labels = np.minimum(self.found.labels, self.shown)
        samples = []
        for cluster in range(labels.max() + 1):
            own = np.flatnonzero(labels == cluster)
            most = max(round(MAP_POINTS * len(own) / len(labels)), FEWEST_MAP_POINTS)
            samples.append(own[sample_rows(len(own), most, rng)])
        rows = np.concatenate(samples)
        centres = cluster_means(self.points, labels, len(samples))
        x, y = flat_map(self.points[rows], labels[rows], centres).round(4).T
        entries = iter(self.cluster_input.entries(self.cluster_input.members[rows], x=x, y=y))
        return [[next(entries) for _ in sample] for sample in samples]

    def _timeline(self, ids: np.ndarray, history: Timeline) -> dict[str, Any]:
        log, members = self.cluster_input.log, self.cluster_input.members
        groups, moved = history.groups[:, members], history.moved[:, members]
        drawn = [*range(self.shown), *range(self.k, min(len(ids), self.k + MOST_SHOWN))]
        keys = [*ids[drawn].tolist(), OTHERS, NEWCOMERS]
        place = np.full(len(ids) + 1, len(drawn))
        place[drawn], place[-1] = np.arange(len(drawn)), len(drawn) + 1
        flows = []
        for period, (before, after) in enumerate(pairwise(groups), 1):
            flow = counts(place[before[after >= 0]], place[after[after >= 0]], (len(keys), len(keys)))
            flows += [[period, keys[a], keys[b], int(flow[a, b])] for a, b in np.argwhere(flow)]
        changes = history.changes + gone_quiet(self.actors, history.stops)
        periods, rows = np.nonzero(moved)
        busy = np.bincount(log.slot_nodes)[members[rows]]
        periods, rows = (values[np.lexsort([-busy, -periods])[:MOVERS]] for values in (periods, rows))
        return {
            "starts": [self.clock.written(log.time[start]) for start in [0, *history.stops[:-1]]],
            "sides": {
                side: {
                    "members": (groups[:, own] >= 0).sum(1).tolist(),
                    "moved": moved[:, own].sum(1).tolist(),
                }
                for side in self.cluster_input.sides
                for own in [self.cluster_input.is_on(side)[members]]
            },
            "flows": flows,
            "changes": [
                change | {when: ids[change[when]].tolist() for when in ("before", "after")}
                for change in sorted(changes, key=lambda change: change["period"])
            ],
            "movers": self.cluster_input.entries(
                members[rows],
                period=periods,
                before=ids[groups[periods - 1, rows]],
                after=ids[groups[periods, rows]],
            ),
        }

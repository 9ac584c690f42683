"""What the report shows, as plain values whose size does not grow with the log."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..graph.encoding import feature_matrix
from ..kmeans import sample_rows
from .input import ClusterInput, named, row_numbers
from .layout import flat_map
from .measures import counts, tally
from .partition import ROWS_AT_ONCE, Partition, cluster_means
from .timeline import Timeline

MOST_SHOWN = 30  # clusters; the smaller ones are summed up as one
MAP_POINTS, FEWEST_MAP_POINTS = 3000, 20  # in all, and of a cluster
TYPICAL, FAVOURITES, FEATURES, MOVERS = 5, 5, 5, 12
ACTIVITY_BINS = 48
LONGEST_NAME = 80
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
        self.centres = cluster_means(points, found.labels, self.k)
        self.clock = cluster_input.dataset.schema.clock
        # Who acts in an event, for the profiles: both ends count where they are alike, and else the clustered one.
        log, schema = cluster_input.log, cluster_input.dataset.schema
        self.roles = (
            [0, 1] if schema.undirected else [int(schema.bipartite and cluster_input.side == "target")]
        )
        self.actors = homes[log.ends[:, self.roles]]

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
                "events": counts(actors, bins.repeat(len(self.roles)), (size, len(starts))).tolist(),
            },
            "profiles": self._profiles(),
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

    def _profiles(self) -> list[dict[str, Any]]:
        labels, members = self.found.labels, self.cluster_input.members
        favourites, features = self._favourites(), self._features()
        profiles = []
        for cluster in range(self.shown):
            rows = np.flatnonzero(labels == cluster)
            chunks = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
            distances = np.concatenate(
                [np.square(self.points[own] - self.centres[cluster]).sum(1) for own in chunks]
            )
            profiles.append(
                {
                    "confidence": float(self.found.confidence[rows].mean()),
                    "typical": self._entries(members[rows[np.argsort(distances, kind="stable")[:TYPICAL]]]),
                    "favourites": favourites[cluster],
                    "features": features[cluster],
                }
            )
        return profiles

    def _favourites(self) -> list[list[dict[str, Any]]]:
        """The partners that a cluster picks both often and more often than others do: by share × ln lift."""
        partners = self.cluster_input.log.ends[:, [1 - role for role in self.roles]].ravel()
        picks = tally(self.actors.ravel(), partners, (self.k, len(self.homes)))
        overall, favourites = np.bincount(partners) / len(partners), []
        for start, stop in pairwise(picks.indptr[: self.shown + 1]):
            nodes, share = picks.indices[start:stop], picks.data[start:stop] / picks.data[start:stop].sum()
            lift = share / overall[nodes]
            best = np.lexsort([-share, -share * np.log(lift).round(4)])[:FAVOURITES]
            favourites.append(self._entries(nodes[best], share=share[best], lift=lift[best]))
        return favourites

    def _features(self) -> list[list[dict[str, Any]]]:
        """Each cluster's averages that lie the most standard deviations from the average of all."""
        found: list[list[dict[str, Any]]] = [[] for _ in range(self.shown)]
        for name, values, clusters in self._feature_columns():
            if not len(values) or not (deviation := values.std(dtype=np.float64)):
                continue
            sizes, overall = np.bincount(clusters.ravel(), minlength=self.k), values.mean(dtype=np.float64)
            sums = np.bincount(clusters.ravel(), values.repeat(clusters.shape[1]), self.k)
            for cluster in np.flatnonzero(sizes[: self.shown]):
                mean = sums[cluster] / sizes[cluster]
                gap = (mean - overall) / deviation
                found[cluster].append({"feature": name, "mean": mean, "overall": overall, "gap": gap})
        return [sorted(own, key=lambda feature: -abs(feature["gap"]))[:FEATURES] for own in found]

    def _feature_columns(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Names, values as the user gave them, and the clusters [values, 1 or 2] that each value counts for."""
        listed, schema = self.cluster_input.node_table, self.cluster_input.dataset.schema
        if schema.feature_names:
            unscaled = feature_matrix(self.cluster_input.read_events().table)
            for name, values in zip(schema.feature_names, unscaled.T, strict=True):
                yield name, values, self.actors
        for code, kind in enumerate(schema.kinds, 1):
            yield f"share of {kind}", self.cluster_input.log.kind == code, self.actors
        if listed is not None and "features" in listed.column_names:
            members = named(self.cluster_input.history, self.cluster_input.members)
            rows = row_numbers(members, listed)
            clusters = self.found.labels[rows >= 0, None]
            for number, values in enumerate(feature_matrix(listed)[rows[rows >= 0]].T, 1):
                yield f"node feature {number}", values, clusters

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
        entries = iter(self._entries(self.cluster_input.members[rows], x=x, y=y))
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
        periods, rows = np.nonzero(moved)
        busy = np.bincount(log.slot_nodes)[members[rows]]
        periods, rows = (values[np.lexsort([-busy, -periods])[:MOVERS]] for values in (periods, rows))
        return {
            "starts": [self.clock.written(log.time[start]) for start in [0, *history.stops[:-1]]],
            "members": (groups >= 0).sum(1).tolist(),
            "moved": moved.sum(1).tolist(),
            "flows": flows,
            "changes": [
                change | {when: ids[change[when]].tolist() for when in ("before", "after")}
                for change in history.changes
            ],
            "movers": self._entries(
                members[rows],
                period=periods,
                before=ids[groups[periods - 1, rows]],
                after=ids[groups[periods, rows]],
            ),
        }

    def _entries(self, nodes: np.ndarray, **columns: np.ndarray) -> list[dict[str, Any]]:
        table, listed = named(self.cluster_input.history, nodes), self.cluster_input.node_table
        names = table["node"]
        if listed is not None and "name" in listed.column_names:
            listed = listed.select(["node", "side", "name"]).filter(pc.is_in(listed["node"], names))
            rows = row_numbers(table, listed)
            given = listed["name"].take(pa.array(rows, mask=rows < 0)).cast(pa.string())
            names = pc.if_else(pc.fill_null(pc.not_equal(given, ""), False), given, names)
        shown = {"name": pc.utf8_slice_codeunits(names, 0, LONGEST_NAME)}
        return pa.table({"node": table["node"], "side": table["side"]} | shown | columns).to_pylist()

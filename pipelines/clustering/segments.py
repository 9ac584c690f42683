"""What each cluster is: who is in it, what they pick, and what sets them apart."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..graph.arrays import feature_matrix
from ..kmeans import sample_rows
from . import traits
from .attributes import columns_of, tags_of, typical_attributes
from .consensus import cluster_means
from .input import ClusterInput
from .measures import tally
from .partition import ROWS_AT_ONCE, Partition
from .totals import node_totals

TYPICAL, FAVOURITES, FEATURES = 5, 5, 5
RECENT_SHARE = 0.25  # of the log's span
MEMBERS_FOR_TRAITS = 30_000  # in all clusters together


def recent_from(cluster_input: ClusterInput) -> int:
    """A member with an event from this time on counts as active."""
    first, last = cluster_input.log.time[[0, -1]].tolist()
    return last - int(RECENT_SHARE * (last - first))


class Segments:
    """A node appears only as an entry in a list, where erasure finds it."""

    def __init__(self, cluster_input: ClusterInput, points: np.ndarray, found: Partition) -> None:
        self.cluster_input, self.points, self.found = cluster_input, points, found
        self.k = int(found.labels.max()) + 1
        self.centres = cluster_means(points, found.labels, self.k)
        self.clusters = cluster_input.by_node(found.labels)
        ends, roles = cluster_input.log.ends, cluster_input.roles
        self.actors, partners = ends[:, roles], ends[:, [1 - role for role in roles]]
        self.picks = tally(self.actors.ravel(), partners.ravel(), (len(self.clusters),) * 2)
        sides = ("source", "target") if cluster_input.dataset.schema.bipartite else ("node",)
        self.columns = {side: columns_of(cluster_input, side) for side in sides}
        self.groups = {side: self._rows_by_cluster(side) for side in cluster_input.sides}

    def describe(
        self, ids: np.ndarray, labels: np.ndarray | None, rng: np.random.Generator
    ) -> list[dict[str, Any]]:
        """`labels` has each member's true label, or None."""
        sides = {side: self._side(side, labels) for side in self.groups}
        confidence = np.bincount(self.found.labels, self.found.confidence) / np.bincount(self.found.labels)
        segments = [
            {
                "cluster": int(ids[cluster]),
                "sides": {side: own[cluster] for side, own in sides.items() if own[cluster]},
                "confidence": confidence[cluster],
                "favourites": favourites,
                "features": features,
            }
            for cluster, (favourites, features) in enumerate(
                zip(self._favourites(), self._features(), strict=True)
            )
        ]
        self._add_traits(segments, rng)
        return segments

    def _rows_by_cluster(self, side: str) -> list[np.ndarray]:
        rows = np.flatnonzero(self.cluster_input.is_on(side)[self.cluster_input.members])
        rows = rows[np.argsort(self.found.labels[rows], kind="stable")]
        return np.split(rows, np.searchsorted(self.found.labels[rows], np.arange(1, self.k)))

    def _side(self, side: str, labels: np.ndarray | None) -> list[dict[str, Any] | None]:
        """By cluster, its members on one side, if it has any."""
        cluster_input, groups = self.cluster_input, self.groups[side]
        totals, members = cluster_input.totals, cluster_input.members
        since = int(cluster_input.log.position(recent_from(cluster_input)))
        recent = node_totals(cluster_input.history, cluster_input.dataset.schema.graph, since).events
        attributes = typical_attributes(self.columns[side], [members[rows] for rows in groups])
        return [
            {
                "members": len(rows),
                "events": int(totals.events[members[rows]].sum()),
                "value": None if totals.value is None else float(totals.value[members[rows]].sum()),
                "active_share": np.count_nonzero(recent[members[rows]]) / len(rows),
                "typical": cluster_input.entries(members[self._nearest(rows, cluster)]),
                "attributes": attributes[cluster],
                "labels": [] if labels is None else _main_label(labels[rows]),
            }
            if len(rows)
            else None
            for cluster, rows in enumerate(groups)
        ]

    def _nearest(self, rows: np.ndarray, cluster: int) -> np.ndarray:
        chunks = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
        distances = np.concatenate(
            [np.square(self.points[own] - self.centres[cluster]).sum(1) for own in chunks]
        )
        return rows[np.argsort(distances, kind="stable")[:TYPICAL]]

    def _favourites(self) -> Iterator[list[dict[str, Any]]]:
        """The partners that many members pick, and more often than others do: by those members × ln lift."""
        nodes = len(self.clusters)
        by_cluster = tally(self.clusters, np.arange(nodes), (self.k, nodes))
        events, pickers = (
            (by_cluster @ sparse.csr_array(each, dtype=np.float64)).sorted_indices()
            for each in (self.picks, self.picks > 0)
        )
        overall = events.sum(0) / events.sum()
        for cluster in range(self.k):
            own, members = events[[cluster]], pickers[[cluster]].data.astype(int)
            share = own.data / own.data.sum()
            lift = share / overall[own.indices]
            best = np.lexsort([-share, -members * np.log(lift).round(4)])[:FAVOURITES]
            yield self.cluster_input.entries(
                own.indices[best], members=members[best], share=share[best], lift=lift[best]
            )

    def _add_traits(self, segments: list[dict[str, Any]], rng: np.random.Generator) -> None:
        """Sources are known by what they are and what they pick. Targets without sources are known by what they are."""
        cluster_input = self.cluster_input
        tags = {side: tags_of(cluster_input, side, columns) for side, columns in self.columns.items()}
        most = max(MEMBERS_FOR_TRAITS // self.k, 100)
        for side, groups in reversed(self.groups.items()):
            rows = np.concatenate([own[sample_rows(len(own), most, rng)] for own in groups])
            members, labels = cluster_input.members[rows], self.found.labels[rows]
            own = traits.own_tags(tags[side], members, labels, self.k)
            if side == "target":
                for segment, found in zip(segments, own, strict=True):
                    segment |= {"tags": found, "named_after": segment["sides"].get(side, {}).get("typical")}
                continue
            picks = self.picks[members]
            picks = sparse.csr_array(picks / np.maximum(picks.sum(1), 1)[:, None])
            picked = traits.picked_tags(tags["target"], picks, labels, self.k) if side == "source" else None
            for cluster, nodes in enumerate(traits.picked_nodes(picks, labels, self.k)):
                if side in segments[cluster]["sides"]:
                    found = own[cluster][:1] + picked[cluster] if picked else own[cluster]
                    segments[cluster] |= {"tags": found, "named_after": cluster_input.entries(nodes)}

    def _features(self) -> list[list[dict[str, Any]]]:
        """Each cluster's averages that lie the most standard deviations from the average of all."""
        found: list[list[dict[str, Any]]] = [[] for _ in range(self.k)]
        for name, values, clusters in self._feature_columns():
            if not len(values) or not (deviation := values.std(dtype=np.float64)):
                continue
            sizes, overall = np.bincount(clusters.ravel(), minlength=self.k), values.mean(dtype=np.float64)
            sums = np.bincount(clusters.ravel(), values.repeat(clusters.shape[1]), self.k)
            for cluster in np.flatnonzero(sizes):
                mean = sums[cluster] / sizes[cluster]
                gap = (mean - overall) / deviation
                found[cluster].append({"feature": name, "mean": mean, "overall": overall, "gap": gap})
        return [sorted(own, key=lambda feature: -abs(feature["gap"]))[:FEATURES] for own in found]

    def _feature_columns(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Names, values as the user gave them, and the clusters [values, 1 or 2] that each value counts for."""
        listed, schema = self.cluster_input.node_table, self.cluster_input.dataset.schema
        acting = self.clusters[self.actors]
        if schema.feature_names:
            unscaled = feature_matrix(self.cluster_input.read_events().table)
            for name, values in zip(schema.feature_names, unscaled.T, strict=True):
                yield name, values, acting
        for code, kind in enumerate(schema.kinds, 1):
            yield f"share of {kind}", self.cluster_input.log.kind == code, acting
        if listed is not None and "features" in listed.column_names:
            members, features = self.cluster_input.members, feature_matrix(listed)
            rows = self.cluster_input.listed_rows[members]
            for side in self.groups:
                own = (rows >= 0) & self.cluster_input.is_on(side)[members]
                for number, values in enumerate(features[rows[own]].T, 1):
                    yield f"{side} feature {number}", values, self.found.labels[own, None]


def _main_label(labels: np.ndarray) -> list[dict[str, Any]]:
    """One or none, with its share of the labelled members."""
    counts = Counter(label for label in labels if label is not None)
    return [{"value": label, "share": count / counts.total()} for label, count in counts.most_common(1)]

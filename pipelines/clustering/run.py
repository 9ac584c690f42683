"""Cluster a log from start to finish."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import adjusted_rand_score

from ..events import Events
from ..graph import Dataset
from ..kmeans import node_weights
from ..models import model_class
from ..recommending import Recommender
from ..recommending.intake import selected
from ..training.memory import check_memory
from ..training.settings import ModelSettings
from .checks import check_clustering
from .embedding import (
    can_reuse,
    embeddings_of,
    is_made_for_clusters,
    points_of,
    settings_of_model,
    traffic_of,
    trained,
)
from .identity import inherited_ids
from .input import ClusterInput, named, row_numbers, unsplit, whole_dataset
from .labels import UNLABELLED, read_label_names, read_labels
from .measures import counts, graph_measures, label_measures
from .partition import Partition, choose_k, partition
from .result import Clustering
from .segments import Segments
from .settings import ClusterSettings
from .summary import Summary
from .timeline import Timeline, timeline

MOST_EVENTS_RETRAINED = 500_000  # in a larger log, stability reruns only the partition


def cluster(
    events: Events,
    k: int | None = None,
    model: str = "tgc",
    *,
    side: str = "both",
    progress: bool | None = None,
    **settings: Any,
) -> pa.Table:
    """Node, side, cluster and confidence for every node or, in a bipartite log, for those of one `side`.

    Without `k`, the number of clusters is chosen from the data. `settings` are the model's, as in `fit`.
    """
    chosen = ClusterSettings.parse(
        {"clusters": k, "cluster_model": model, "cluster_side": side, "cluster_settings": settings}
    )
    events = selected(events, settings.get("where"), settings.get("goal"))
    check_clustering(events, chosen)
    cluster_input = ClusterInput(whole_dataset(events), side, events.nodes, lambda: events)
    show = sys.stderr.isatty() if progress is None else progress
    of_model = settings_of_model(chosen)
    check_memory(cluster_input.dataset, (model_class(model), of_model))
    found = _find(cluster_input, chosen, of_model, progress=show).partition
    return _assignments(named(cluster_input.history, cluster_input.members), found.labels, found.confidence)


def cluster_events(
    events: Events,
    settings: ClusterSettings,
    *,
    seed: int = 0,
    device: str = "auto",
    fitted: Recommender | None = None,
    previous: Clustering | None = None,
    progress: bool = False,
) -> Clustering:
    """`fitted` saves training where it is the link model asked for. `previous` hands on its cluster ids."""
    check_clustering(events, settings)
    return cluster_prepared(
        whole_dataset(events),
        settings,
        node_table=events.nodes,
        read_events=lambda: events,
        seed=seed,
        device=device,
        fitted=fitted if fitted and can_reuse(fitted.name, settings) else None,
        previous=previous,
        progress=progress,
    )


def cluster_prepared(
    dataset: Dataset,
    settings: ClusterSettings,
    *,
    node_table: pa.Table | None,
    read_events: Callable[[], Events],
    seed: int = 0,
    device: str = "auto",
    fitted: Recommender | None = None,
    previous: Clustering | None = None,
    progress: bool = False,
) -> Clustering:
    """As `cluster_events`, for a log that is checked and prepared already, with any split.

    The events are read only for the averages of their features, or to train a link model. Give `fitted` only
    where `can_reuse` allows it.
    """
    cluster_input = ClusterInput(unsplit(dataset), settings.cluster_side, node_table, read_events)
    of_model = settings_of_model(settings, seed=seed, device=device)
    nodes = named(cluster_input.history, cluster_input.members)
    before, next_id = _previous_ids(nodes, previous), previous.next_id if previous else 0
    found = _find(cluster_input, settings, of_model, fitted, before, progress)
    labels, k, shared = found.partition.labels, found.k, before >= 0

    partner_clusters, partner_shares = cluster_input.partner_clusters(labels, k)
    homes = np.where(cluster_input.is_member, cluster_input.by_node(labels), partner_clusters)
    ids = inherited_ids(labels[shared], before[shared], k, next_id)
    traffic = counts(homes[cluster_input.log.source], homes[cluster_input.log.target], (k, k))
    metrics = {"clusters": k, **graph_measures(traffic, cluster_input.roles)}
    if shared.any():
        metrics["churn"] = float((ids[labels] != before)[shared].mean())
    retrain = is_made_for_clusters(settings.cluster_model) and len(cluster_input.log) <= MOST_EVENTS_RETRAINED
    if settings.cluster_reruns:
        metrics["stability"] = _stability(cluster_input, settings, of_model, found, retrain)
    if settings.labels:
        truth = read_labels(settings.labels, nodes)
        metrics |= label_measures(truth[truth != UNLABELLED], labels[truth != UNLABELLED])

    rng = np.random.default_rng(of_model.seed)
    evolution = timeline(cluster_input.log, homes, rng)
    # Groups that are gone count down from -1, so that they never take the id of a cluster.
    group_ids = np.concatenate([ids, -1 - np.arange(evolution.groups.max() + 1 - k, dtype=np.int32)])
    report = Summary(cluster_input, found.points, found.partition, homes).describe(group_ids, evolution, rng)
    label_names = read_label_names(settings.labels, nodes) if settings.labels else None
    report["segments"] = Segments(cluster_input, found.points, found.partition).describe(
        ids, label_names, rng
    )
    known = cluster_input.history.known(len(cluster_input.log))
    rounded = found.embeddings.astype(np.float16).astype(np.float32)  # which halves their file
    vectors = pa.FixedSizeListArray.from_arrays(rounded.ravel(), rounded.shape[1])
    about = {
        "model": settings.cluster_model,
        "sides": cluster_input.sides,
        "retrained": retrain,
        "silhouettes": found.silhouettes,
    }
    return Clustering(
        assignments=_assignments(nodes, ids[labels], found.partition.confidence),
        embeddings=nodes.append_column("embedding", vectors),
        memberships=_memberships(cluster_input, nodes, evolution, group_ids, report["timeline"]["starts"]),
        partners=_assignments(
            named(cluster_input.history, known), ids[partner_clusters[known]], partner_shares[known]
        ),
        metrics=metrics,
        sides=cluster_input.sides,
        next_id=max(int(ids.max()) + 1, next_id),
        report=report | about,
    )


@dataclass(frozen=True)
class _Found:
    embeddings: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    k: int
    silhouettes: list[tuple[int, float]]  # of each k that was tried
    partition: Partition


def _find(
    cluster_input: ClusterInput,
    settings: ClusterSettings,
    of_model: ModelSettings,
    fitted: Recommender | None = None,
    before: np.ndarray | None = None,
    progress: bool = False,
) -> _Found:
    embeddings = embeddings_of(
        cluster_input, fitted or trained(cluster_input, settings.cluster_model, of_model, progress)
    )
    points, rng = points_of(embeddings, settings.cluster_model), np.random.default_rng(of_model.seed)
    weights = node_weights(cluster_input.log.ends, len(cluster_input.history.nodes))[cluster_input.members]
    previous_k = None if before is None else len(np.unique(before[before >= 0]))
    k, silhouettes = (
        (settings.clusters, {}) if settings.clusters else choose_k(points, weights, rng, previous_k)
    )
    found = partition(points, weights, k, rng, before, traffic_of(cluster_input))
    return _Found(embeddings, points, weights, k, list(silhouettes.items()), found)


def _stability(
    cluster_input: ClusterInput,
    settings: ClusterSettings,
    of_model: ModelSettings,
    found: _Found,
    retrain: bool,
) -> float:
    """The mean adjusted Rand index between the clusters and as many found with other seeds."""
    same_k, agreements = settings.model_copy(update={"clusters": found.k}), []
    for rerun in range(1, 1 + settings.cluster_reruns):
        seed = (of_model.seed + rerun) % 2**32
        if retrain:
            other = _find(cluster_input, same_k, of_model.model_copy(update={"seed": seed})).partition
        else:
            rng, traffic = np.random.default_rng(seed), traffic_of(cluster_input)
            other = partition(found.points, found.weights, found.k, rng, traffic=traffic)
        agreements.append(adjusted_rand_score(found.partition.labels, other.labels))
    return float(np.mean(agreements))


def _previous_ids(nodes: pa.Table, previous: Clustering | None) -> np.ndarray:
    """Each node's cluster in the previous run, or -1."""
    if previous is None:
        return np.full(len(nodes), -1)
    return np.append(previous.assignments["cluster"].to_numpy(), -1)[row_numbers(nodes, previous.assignments)]


def _assignments(nodes: pa.Table, clusters: np.ndarray, confidence: np.ndarray) -> pa.Table:
    clustered = nodes.append_column("cluster", pa.array(clusters, pa.int32()))
    return clustered.append_column("confidence", pa.array(confidence.astype(np.float32)))


def _memberships(
    cluster_input: ClusterInput, nodes: pa.Table, evolution: Timeline, ids: np.ndarray, starts: list[Any]
) -> pa.Table:
    """A row for each node's first period, and one for each change since."""
    groups = evolution.groups[:, cluster_input.members].T
    rows, periods = np.nonzero(np.diff(groups, prepend=-1))
    since = pa.array(starts)
    if cluster_input.dataset.schema.clock.calendar:
        since = since.cast(pa.timestamp("us", "UTC"))
    columns = {
        "cluster": ids[groups[rows, periods]],
        "period": periods.astype(np.int32),
        "since": since.take(periods),
    }
    return pa.table({name: nodes[name].take(rows) for name in nodes.column_names} | columns)

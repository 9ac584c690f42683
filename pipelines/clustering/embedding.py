"""The points that are clustered: a model's embeddings just after the last event."""

from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from ..graph.vocabulary import SOURCE, TARGET
from ..models import model_class, model_settings
from ..models.tgc.start import pair_graph
from ..recommending import Recommender, fit_prepared, prepare_for
from ..training.settings import ModelSettings
from .consensus import Traffic, indicators
from .input import ClusterInput
from .settings import ClusterSettings

MOST_LINKED_NODES = 200_000
HALF_LIFE = 0.5  # of a pair's weight, as a share of the span


def is_made_for_clusters(name: str) -> bool:
    """Such a model has `centres`. It trains on every event, and its embeddings are clustered as they are."""
    return "centres" in model_class(name).settings_type.model_fields


def settings_of_model(settings: ClusterSettings, **defaults: Any) -> ModelSettings:
    if is_made_for_clusters(settings.cluster_model):
        defaults |= {"validation": 0} | ({"centres": settings.clusters} if settings.clusters else {})
    return model_settings(settings.cluster_model, defaults | settings.cluster_settings)


def can_reuse(name: str, settings: ClusterSettings) -> bool:
    """Whether a model of that name, trained for links, is the one whose embeddings are asked for."""
    return name == settings.cluster_model and not (is_made_for_clusters(name) or settings.cluster_settings)


def trained(cluster_input: ClusterInput, name: str, settings: ModelSettings, progress: bool) -> Recommender:
    as_prepared = not (settings.validation or settings.where or settings.goal)
    dataset = cluster_input.dataset if as_prepared else prepare_for(cluster_input.read_events(), settings)
    return fit_prepared(dataset, name, settings, progress=progress, heads=False)


def embeddings_of(cluster_input: ClusterInput, fitted: Recommender) -> np.ndarray:
    """By member. The model may have numbered its nodes otherwise, so they are matched by id."""
    nodes, members = cluster_input.history.nodes, cluster_input.members
    if fitted.model.history.nodes.to_table() == nodes.to_table():
        return fitted.model.embed(members, fitted.newest + 1)
    numbers = np.zeros(len(members), np.int32)
    for role in (SOURCE, TARGET):
        rows = nodes.sides[members] == role
        numbers[rows] = fitted.model.history.nodes.encode(nodes.decode(members[rows]).to_pylist(), role)
    return fitted.model.embed(numbers, fitted.newest + 1)


def points_of(embeddings: np.ndarray, name: str) -> np.ndarray:
    """In a model trained for links, an embedding's length mostly tells how busy the node is."""
    if is_made_for_clusters(name):
        return embeddings
    directions = normalize(embeddings)
    return normalize(directions - directions.mean(0))


def traffic_of(cluster_input: ClusterInput) -> Traffic | None:
    """In units of the mean pair. Where one side is clustered, its nodes are linked by their shared partners."""
    nodes, members = len(cluster_input.history.nodes), cluster_input.members
    if nodes > MOST_LINKED_NODES:
        return None
    graph = pair_graph(cluster_input.log, nodes, HALF_LIFE * cluster_input.dataset.schema.span)
    to_members = graph[:, members] / graph.data.mean()

    def traffic(groups: np.ndarray) -> np.ndarray:
        membership = indicators(groups, groups.max() + 1)
        to_groups = to_members @ membership
        if cluster_input.is_member[cluster_input.log.ends[0]].all():
            return (membership.T @ to_groups[members]).toarray()
        return (to_groups.T @ normalize(to_groups, "l1")).toarray()

    return traffic

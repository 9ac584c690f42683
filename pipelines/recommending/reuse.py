"""Old weights put to new use: served on today's events, or as the start of today's training."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..events import Events
from ..graph import Dataset
from ..training.model import Model
from ..training.settings import ModelSettings
from . import Recommender
from .eligibility import Eligibility

# The settings that say what may be recommended rather than how to learn.
CONDITIONS = {"where", "goal", "allow_self", "allow_seen", "allow", "block"}


def refreshed(
    recommender: Recommender, events: Iterable[Events], conditions: Mapping[str, Any]
) -> Recommender:
    """A copy that has observed exactly these pieces, and keeps no id that they lack, such as a forgotten one."""
    fresh = recommender.blank()
    settings = fresh.model.settings
    fresh.model.settings = settings.parse(settings.model_dump() | dict(conditions))
    fresh.eligibility = Eligibility.read(fresh.model.settings)
    for piece in events:
        fresh.observe(piece)
    history = fresh.model.history
    absent = 1 + np.flatnonzero(~history.is_known(np.arange(1, len(history.nodes)), len(history)))
    for node, name in zip(absent.tolist(), history.nodes.decode(absent).to_pylist(), strict=True):
        if name is not None:
            history.nodes.erase(node)
            history.node_features[node] = 0
            fresh.model.erase(node)
    fresh.model.reset()
    return fresh


def can_start_from(champion: Recommender, name: str, settings: ModelSettings, dataset: Dataset) -> bool:
    """Whether the champion is this very job on fewer events: all its weights fit, and none saw today's test."""
    model, old, new = champion.model, champion.model.schema, dataset.schema
    lists = {"allow", "block"}
    return (
        champion.name == name
        and model.settings.model_dump(exclude=lists) == settings.model_dump(exclude=lists)
        and (old.graph, old.kinds, old.feature_names) == (new.graph, new.kinds, new.feature_names)
        and old.trained_until <= new.trained_until
        and _shapes(model) == _shapes(type(model)(settings, new))
    )


def _shapes(model: Model) -> dict[str, tuple[int, ...]]:
    return {name: tuple(weights.shape) for name, weights in model.state_dict().items()}

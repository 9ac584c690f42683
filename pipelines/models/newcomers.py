"""Vectors by node, for the nodes that training never saw: from those of the trained nodes around them."""

from collections.abc import Callable

import numpy as np
from pydantic import PositiveFloat
from torch import Tensor

from ..graph import UNKNOWN
from ..training.model import Model
from .embedding import EmbeddingSettings

PARTNERS, PEERS = 8, 4  # the latest of a newcomer, and of each of those


class StaticSettings(EmbeddingSettings):
    """Of a model that learns a row for each node."""

    static_learning_rate: PositiveFloat = 1e-2
    infer_newcomers: bool = True


def with_newcomers(
    model: Model,
    vectors_of: Callable[[np.ndarray], Tensor],
    nodes: np.ndarray,
    times: np.ndarray,
    same_side: bool,
) -> Tensor:
    """A newcomer's own vector, which holds its features, counts as one among those of its trained partners.

    With `same_side`, those who met its partners take their place in a bipartite log.
    """
    vectors = vectors_of(nodes)
    if not len(new := np.flatnonzero(nodes >= model.schema.trained_nodes)):
        return vectors
    positions = model.history.log.position(times[new])
    around = _latest_partners(model, nodes[new], positions, PARTNERS)
    if same_side and model.schema.bipartite:
        around = _latest_partners(model, around.ravel(), positions.repeat(PARTNERS), PEERS).reshape(
            len(new), -1
        )
    around = model.trained(around)
    owners, rows = model.tensor(new[np.nonzero(around)[0]]), model.tensor(new)
    if len(owners):
        vectors = vectors.index_add(0, owners, vectors_of(around[around != UNKNOWN]))
        vectors[rows] /= model.tensor(1 + np.count_nonzero(around, 1)).unsqueeze(1)
    return vectors


def _latest_partners(model: Model, nodes: np.ndarray, positions: np.ndarray, count: int) -> np.ndarray:
    slots = model.history.latest(nodes, positions, count)
    partners = np.full(slots.shape, UNKNOWN, np.int32)
    partners[slots >= 0] = model.history.log.slot_nodes[slots[slots >= 0] ^ 1]
    return partners

"""Whose event an event is. The cards, the heatmap and conductance all count this way."""

from collections.abc import Sequence

import numpy as np


def acting_roles(graph: str, sides: Sequence[str]) -> list[int]:
    """The ends, 0 for the source and 1 for the target, whose cluster an event counts for."""
    return [0, 1] if graph == "undirected" else [int(list(sides) == ["target"])]


def by_actor(traffic: np.ndarray, roles: Sequence[int]) -> np.ndarray:
    """From [source's cluster, target's cluster] to [acting cluster, its partner's cluster]."""
    return np.sum([traffic.T if role else traffic for role in roles], 0)

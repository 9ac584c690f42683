"""The vectors of all targets, for as long as the weights and the node table stay as they are."""

from functools import cached_property

import numpy as np
import torch

from ...graph import UNKNOWN, History
from ...graph.vocabulary import SOURCE
from ...signals.nearest import Nearest
from .nodes import NodeVectors

MOST_SEARCHED = 16_384


class Table:
    """Row 0 is blank, the trained targets follow, and then the others in the catalogue."""

    @torch.no_grad()
    def __init__(self, weights: NodeVectors, history: History) -> None:
        trained, self.catalogue, self._prior = weights.target_nodes, history.catalogue, weights.prior
        self.nodes = np.concatenate([[UNKNOWN], trained, np.setdiff1d(history.catalogue_targets(), trained)])
        self.vectors = weights.content(weights.describe(history, self.nodes))
        self.vectors[1 : 1 + len(trained)] += weights.of_target
        self.describes_sources = bool((history.nodes.sides[self.catalogue.nodes] == SOURCE).any())
        self._rows = np.zeros(self.nodes.max() + 1, np.int32)
        self._rows[self.nodes] = np.arange(len(self.nodes))

    def rows(self, nodes: np.ndarray) -> np.ndarray:
        return self._rows[np.where(nodes < len(self._rows), nodes, UNKNOWN)]

    @cached_property
    def commonest(self) -> Nearest:
        """Each vector ends with the target's prior. The catalogue's own search finds the new targets."""
        prior = self._prior[:MOST_SEARCHED, None]
        rows = slice(1, len(prior) + 1)
        return Nearest(self.nodes[rows], torch.cat([self.vectors[rows], prior], 1).cpu().numpy())

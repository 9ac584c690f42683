"""A node's vector: a learned row where it is among the commonest targets, plus what the node table says of it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ...graph import History, Schema
from ...training.transfer import upload
from .bags import Bags

MOST_WORDS = 32_768
FEWEST_USES = 3  # a rarer word would only be another id for its node
DEVIATION = 0.02
PRIOR_POWER = 0.8


class Description(NamedTuple):
    """Of some nodes, from the node table."""

    words: Bags  # [nodes, rows of `of_word`], each of unit length
    features: Tensor


class NodeVectors(nn.Module):
    """Its tables take their lengths from the training events, or from the weights that are loaded."""

    targets: Tensor  # the nodes of `of_target`, the commonest first
    prior: Tensor  # their log popularity, so that the vectors need only learn how sources differ
    words: Tensor  # the columns of `Catalogue.words` that `of_word` has rows for, ascending

    def __init__(self, schema: Schema, size: int) -> None:
        super().__init__()
        self.schema, self.size = schema, size
        self.of_features = nn.Parameter(torch.zeros(schema.node_scaler.width, size))
        self._allocate(0, 0, torch.empty(0).device)
        self.register_load_state_dict_pre_hook(NodeVectors._fit_to)

    def choose(self, history: History, partners: np.ndarray, most: int) -> None:
        """Give rows to the commonest of `partners`, and to the commonest words of the training nodes."""
        used = history.catalogue.words(self.schema.text_fields or ())[: self.schema.trained_nodes].indices
        targets, words = _commonest(partners, most, 1), np.sort(_commonest(used, MOST_WORDS, FEWEST_USES))
        self._allocate(len(targets), len(words), self.of_features.device)
        self.targets.copy_(torch.from_numpy(targets))
        self.prior.copy_(
            torch.from_numpy(PRIOR_POWER * np.log(np.bincount(partners)[targets])).log_softmax(0)
        )
        self.words.copy_(torch.from_numpy(words))

    @torch.no_grad()
    def take_rows(self, weights: dict[str, Tensor]) -> None:
        """From the weights of the same log's earlier events."""
        for keys, table in (("targets", "of_target"), ("words", "of_word")):
            own, earlier = (each.cpu().numpy() for each in (getattr(self, keys), weights[keys]))
            _, rows, earlier_rows = np.intersect1d(own, earlier, return_indices=True)
            getattr(self, table)[rows] = weights[table][earlier_rows]

    def describe(self, history: History, nodes: np.ndarray) -> Description:
        words, known = history.catalogue.words(self.schema.text_fields or ()), self.words.cpu().numpy()
        own = words[np.where(nodes < words.shape[0], nodes, 0)]
        rows = np.searchsorted(known, own.indices)
        kept = np.append(known, -1)[rows] == own.indices
        starts = np.append(0, kept.cumsum())[own.indptr]
        counts = np.diff(starts)
        weights = (np.maximum(counts, 1) ** -0.5).astype(np.float32).repeat(counts)
        matrix, device = (
            sparse.csr_array((weights, rows[kept], starts), (len(nodes), len(known))),
            self.prior.device,
        )
        return Description(Bags(matrix, device), upload(history.node_features[nodes], device))

    def content(self, description: Description) -> Tensor:
        words, features = description
        if words and not features.shape[1]:
            return words @ self.of_word
        of_features = features @ self.of_features * max(features.shape[1], 1) ** -0.5
        return of_features + words @ self.of_word if words else of_features

    @torch.no_grad()
    def erase(self, node: int) -> None:
        self.of_target[self.targets == node] = 0

    def _allocate(self, targets: int, words: int, device: torch.device) -> None:
        self.targets, self.words = (
            nn.Buffer(torch.zeros(count, dtype=torch.int64, device=device)) for count in (targets, words)
        )
        self.prior = nn.Buffer(torch.zeros(targets, device=device))
        self.of_target, self.of_word = (
            nn.Parameter(torch.empty(count, self.size).normal_(0, DEVIATION).to(device))
            for count in (targets, words)
        )

    def _fit_to(self, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
        own = len(self.targets), len(self.words)
        wanted = tuple(len(weights.get(prefix + name, getattr(self, name))) for name in ("targets", "words"))
        if wanted != own:
            self._allocate(wanted[0], wanted[1], self.of_features.device)


def _commonest(values: np.ndarray, most: int, fewest: int) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return distinct[order[counts[order] >= fewest]].astype(np.int64)

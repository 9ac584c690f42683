"""A node's vector: a learned row where it is among the commonest targets, plus what the node table says of it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ...graph import UNKNOWN, History, Schema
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

    prior: Tensor  # each target's log popularity, so that the vectors need only learn how sources differ

    def __init__(self, schema: Schema, size: int) -> None:
        super().__init__()
        self.schema, self.size = schema, size
        self.of_features = nn.Parameter(torch.zeros(schema.node_scaler.width, size))
        self._allocate(np.empty(0, np.int64), np.empty(0, np.int64))
        self.register_load_state_dict_pre_hook(NodeVectors._fit_to)

    def choose(self, history: History, partners: np.ndarray, most: int) -> None:
        """Give rows to the commonest of `partners`, and to the commonest words of the training nodes."""
        used = history.catalogue.words(self.schema.text_fields or ())[: self.schema.trained_nodes].indices
        self._allocate(_commonest(partners, most, 1), np.sort(_commonest(used, MOST_WORDS, FEWEST_USES)))
        log_counts = torch.from_numpy(np.log(np.bincount(partners)[self.target_nodes]))
        self.prior.copy_((PRIOR_POWER * log_counts).log_softmax(0))

    @torch.no_grad()
    def take_rows(self, weights: dict[str, Tensor]) -> None:
        """From the weights of the same log's earlier events."""
        for own, keys, table in (
            (self.target_nodes, "targets", "of_target"),
            (self.word_columns, "words", "of_word"),
        ):
            _, rows, earlier_rows = np.intersect1d(own, weights[keys].cpu().numpy(), return_indices=True)
            getattr(self, table)[rows] = weights[table][earlier_rows]

    def describe(self, history: History, nodes: np.ndarray) -> Description:
        words, known = history.catalogue.words(self.schema.text_fields or ()), self.word_columns
        own = words[np.where(nodes < words.shape[0], nodes, UNKNOWN)]
        rows = np.searchsorted(known, own.indices)
        kept = np.append(known, -1)[rows] == own.indices
        starts = np.append(0, kept.cumsum())[own.indptr]
        counts = np.diff(starts)
        weights = (np.maximum(counts, 1) ** -0.5).astype(np.float32).repeat(counts)
        matrix = sparse.csr_array((weights, rows[kept], starts), (len(nodes), len(known)))
        return Description(
            Bags(matrix, self.prior.device), upload(history.node_features[nodes], self.prior.device)
        )

    def content(self, description: Description) -> Tensor:
        words, features = description
        if words and not features.shape[1]:
            return words @ self.of_word
        of_features = features @ self.of_features * max(features.shape[1], 1) ** -0.5
        return of_features + words @ self.of_word if words else of_features

    @torch.no_grad()
    def erase(self, node: int) -> None:
        self.of_target[np.flatnonzero(self.target_nodes == node)] = 0

    def _allocate(self, targets: np.ndarray, words: np.ndarray) -> None:
        """The buffers are saved, and their copies on the host are read."""
        self.target_nodes = targets  # by row of `of_target`, the commonest first
        self.word_columns = words  # of `Catalogue.words`, by row of `of_word`, ascending
        device = self.of_features.device
        self.targets, self.words = (nn.Buffer(torch.tensor(keys, device=device)) for keys in (targets, words))
        self.prior = nn.Buffer(torch.zeros(len(targets), device=device))
        self.of_target, self.of_word = (
            nn.Parameter(torch.empty(len(keys), self.size).normal_(0, DEVIATION).to(device))
            for keys in (targets, words)
        )

    def _fit_to(self, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
        if f"{prefix}targets" in weights:
            targets, words = (weights[prefix + name].cpu().numpy() for name in ("targets", "words"))
            if not (np.array_equal(targets, self.target_nodes) and np.array_equal(words, self.word_columns)):
                self._allocate(targets, words)


def _commonest(values: np.ndarray, most: int, fewest: int) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return distinct[order[counts[order] >= fewest]].astype(np.int64)

"""What the node table says of each node, as unit vectors: TF-IDF for each text field, then the numeric columns."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph import UNKNOWN, History, Schema
from ..graph.arrays import unit_length
from ..graph.catalogue import WORDS_IN_FIELD
from .nearest import Nearest

NUMBERS = "node_features"  # the field of the numeric columns
SKETCH = 128  # dimensions of the random projection that retrieval compares
MOST_SIGNS = 2**15  # further terms share the projections of earlier ones
MOST_SEARCHED = 32_768  # targets


def content_fields(schema: Schema) -> list[str]:
    """A single number has no direction to compare."""
    numbers = [NUMBERS] * (schema.has_catalogue and schema.node_scaler.width > 1)
    return [*(f"text.{field}" for field in schema.text_fields or ()), *numbers]


class Vectors(NamedTuple):
    """A sparse matrix with the row field · nodes + node."""

    starts: np.ndarray
    terms: np.ndarray
    weights: np.ndarray
    nodes: int  # later ones have no content


class Content:
    """A word weighs by its rarity among the training nodes, so rows added later change no other node's vector."""

    def __init__(self, history: History, schema: Schema) -> None:
        self.catalogue, self._targets = history.catalogue, history.catalogue_targets()
        self._history = history
        self._searches: tuple[int, tuple[Nearest, Nearest]] | None = None
        self._below: tuple[int, Nearest] | None = None
        words = self.catalogue.words(schema.text_fields or ())
        fields = [
            _tf_idf(words[:, first : first + WORDS_IN_FIELD], schema.trained_nodes)
            for first in range(0, words.shape[1], WORDS_IN_FIELD)
        ]
        if NUMBERS in content_fields(schema):
            fields.append(sparse.csr_array(history.node_features[: words.shape[0]]))
        self._fields = [_unit_rows(field) for field in fields]
        stacked = sparse.block_diag(self._fields, "csr")
        self.terms, self.longest = stacked.shape[1], int(np.diff(stacked.indptr).max())
        arrays = stacked.indptr.astype(np.int64), stacked.indices.astype(np.int32), stacked.data
        self.vectors = Vectors(*arrays, words.shape[0])

    def profiles(self, nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Queries for `searches`: the sum of each row of `nodes` [Q, any], with `weights` [any]."""
        return np.einsum("qns,n->qs", self._sketches_of(nodes), weights.astype(np.float32))

    def searches(self, position: int) -> tuple[Nearest, Nearest]:
        """Among the targets with an event before the position, and among the others, which nothing else retrieves."""
        if self._searches is None or self._searches[0] != position:
            known = self._history.is_known(self._targets, position)
            self._searches = (
                position,
                (self._search(self._targets[known]), self._search(self._targets[~known])),
            )
        return self._searches[1]

    def lookalikes(self, nodes: np.ndarray, below: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """[Q, count] targets most like each of `nodes`, among those numbered `below`, and their mean cosines."""
        if self._below is None or self._below[0] != below:
            self._below = below, self._search(self._targets[self._targets < below])
        found = self._below[1].to(self._sketches_of(nodes), count)
        own = np.where(nodes < self.vectors.nodes, nodes, UNKNOWN).repeat(count)
        cosines = [(field[own] * field[found.ravel()]).sum(1) for field in self._fields]
        return found, np.mean(cosines, 0).reshape(found.shape)

    def _search(self, targets: np.ndarray) -> Nearest:
        """Among the newest, which also win ties."""
        newest = targets[::-1][:MOST_SEARCHED]
        return Nearest(newest, self._sketches_of(newest))

    def _sketches_of(self, nodes: np.ndarray) -> np.ndarray:
        listed, sketches = self._sketches
        rows = np.searchsorted(listed, nodes).clip(max=len(listed) - 1)
        return sketches[rows * (listed[rows] == nodes)]

    @cached_property
    def _sketches(self) -> tuple[np.ndarray, np.ndarray]:
        """UNKNOWN and the listed nodes, and a unit vector of random sums for each."""
        listed = np.append(UNKNOWN, self.catalogue.nodes)
        sketches = np.zeros((len(listed), SKETCH), np.float32)
        for number, field in enumerate(self._fields):
            own, terms = field[listed], min(field.shape[1], MOST_SIGNS)
            signs = np.random.default_rng(number).choice(np.array([-1, 1], np.float32), (terms, SKETCH))
            sketches += (
                sparse.csr_array((own.data, own.indices % MOST_SIGNS, own.indptr), (len(listed), terms))
                @ signs
            )
        return listed, unit_length(sketches)


def _tf_idf(words: sparse.csr_array, trained_nodes: int) -> sparse.csr_array:
    """Only the words that occur keep a column."""
    used, terms = np.unique(words.indices, return_inverse=True)
    trained = words.indptr[: trained_nodes + 1]
    rarity = np.log(
        (np.count_nonzero(np.diff(trained)) + 2)
        / (np.bincount(terms[: trained[-1]], minlength=len(used)) + 1)
    )
    return sparse.csr_array(
        (rarity[terms].astype(np.float32), terms, words.indptr), (words.shape[0], len(used))
    )


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt((matrix * matrix).sum(1))
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(lengths, 1e-9)) @ matrix, dtype=np.float32)

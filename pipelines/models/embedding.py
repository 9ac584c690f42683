"""Models that score a pair from the embeddings of its two nodes."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..graph import Dataset, History, Schema
from ..graph.arrays import distinct, slices
from ..training.model import Model
from ..training.settings import ModelSettings
from .pair_history import PairTerm, fit_pair_term

NODES_AT_ONCE = 1024  # small enough that a chunk's neighbourhoods stay in cache
PAIRS_AT_ONCE = 16_384


class EmbeddingSettings(ModelSettings):
    pair_history: bool = True

    @classmethod
    def from_format_3(cls, values: dict[str, Any]) -> dict[str, Any]:
        return values | dict.fromkeys({"pair_history", "infer_newcomers"} & cls.model_fields.keys(), False)


class EmbeddingModel(Model):
    rate_strength = 0.35  # more would cost AP against random targets, by which their papers compare them
    settings: EmbeddingSettings
    pair_term: PairTerm | None
    # For long lists of candidates: the moment, which nodes are encoded for it so far, and their vectors.
    _encoded: tuple[tuple[int, int, int], np.ndarray, Tensor] | None = None

    def __init__(self, settings: EmbeddingSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.pair_term = None

    @abstractmethod
    def encode(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """[nodes, d] embeddings at `times`, from the state as it stands."""

    def as_sources(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        """The decoder's work on a source alone, done once however many targets it meets."""
        return embeddings

    def as_targets(self, embeddings: Tensor, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return embeddings

    def decode(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Scores [Q, C] from sources [Q, 1, d] and targets [Q or 1, C, d]."""
        return (sources * targets).sum(-1)

    def state_position(self, times: np.ndarray) -> np.ndarray:
        """How many events the state holds when it answers for each time."""
        return np.zeros(len(times), np.int64)

    def seek(self, position: int) -> None:
        """Bring the state to a position given by `state_position`."""

    def chunks(self, times: np.ndarray, most: int) -> Iterator[slice]:
        """Runs of at most `most` times that share a state, which is brought to each in turn."""
        positions = self.state_position(times)
        cuts = np.union1d(np.arange(0, len(times), most), np.flatnonzero(np.diff(positions)) + 1)
        for start, stop in pairwise([*cuts, len(times)]):
            self.seek(int(positions[start]))
            yield slice(start, stop)

    def pair_scores(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> Tensor:
        """`embedding_scores` from the state as it stands, which is also how training scores."""
        queries, width = targets.shape
        embeddings = self.encode(np.column_stack([sources, targets]).ravel(), times.repeat(1 + width))
        left, right = embeddings.view(queries, 1 + width, -1).split([1, width], 1)
        left = self.as_sources(left.flatten(0, 1), sources, times)
        right = self.as_targets(right.flatten(0, 1), targets.ravel(), times.repeat(width))
        return self.decode(left.unsqueeze(1), right.view(queries, width, -1))

    def target_vectors(self, nodes: np.ndarray, times: np.ndarray) -> Tensor:
        return self.as_targets(self.encode(nodes, times), nodes, times)

    def score_vectors(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, vectors: Tensor
    ) -> Tensor:
        """`pair_scores`, given the `target_vectors` [Q, C, d]."""
        return self.decode(self.as_sources(self.encode(sources, times), sources, times).unsqueeze(1), vectors)

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        return self._with_history(
            sources, targets, times, self.embedding_scores(sources, targets, times), ahead
        )

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray:
        scores, times = self.all_embedding_scores(sources, targets, time), np.full(len(sources), time)
        return self._with_history(sources, np.broadcast_to(targets, scores.shape), times, scores, ahead)

    def _with_history(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, scores: np.ndarray, ahead: bool
    ) -> np.ndarray:
        if self.pair_term is None:
            return scores
        ahead = ahead and self.horizon > 0
        scores = self.pair_term(self, sources, targets, times, scores, ahead)
        return self.heads.adjusted(self.history, sources, times, scores, ahead)

    def score_without_embeddings(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        assert self.pair_term
        return self.pair_term(self, sources, targets, times, None, ahead and self.horizon > 0)

    def held_out(self, dataset: Dataset, epochs: int, rng: np.random.Generator) -> tuple[Model, int | None]:
        return fit_pair_term(self, dataset, epochs, rng) if self.settings.pair_history else (self, None)

    @property
    def feature_names(self) -> list[str] | None:
        return self.pair_term.columns if self.pair_term else None

    def load_saved(self, weights: dict[str, Tensor], feature_names: list[str] | None) -> None:
        self.pair_term = PairTerm(self.tasks, feature_names) if feature_names else None
        self.load_state_dict(weights)

    @torch.no_grad()
    def embedding_scores(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The paper's decoder alone."""
        if targets.size > PAIRS_AT_ONCE and times[0] == times[-1]:
            return self._score_at_one_time(sources, targets, times)
        scores = np.empty(targets.shape, np.float32)
        for rows in self.chunks(times, max(NODES_AT_ONCE // (1 + targets.shape[1]), 1)):
            scores[rows] = self.pair_scores(sources[rows], targets[rows], times[rows]).cpu().numpy()
        return scores

    @torch.no_grad()
    def all_embedding_scores(self, sources: np.ndarray, targets: np.ndarray, time: int) -> np.ndarray:
        embeddings = self._encode_at(np.concatenate([sources, targets]), time)
        left = self.as_sources(embeddings[: len(sources)], sources, np.full(len(sources), time))
        right = self.as_targets(embeddings[len(sources) :], targets, np.full(len(targets), time))
        chunks = left.unsqueeze(1).split(max(PAIRS_AT_ONCE // len(targets), 1))
        return torch.cat([self.decode(chunk, right.unsqueeze(0)) for chunk in chunks]).cpu().numpy()

    @torch.no_grad()
    def embed(self, nodes: np.ndarray, time: int) -> np.ndarray:
        return self._encode_at(nodes, time).cpu().numpy()

    def attach(self, history: History) -> None:
        self._encoded = None
        super().attach(history)

    @contextmanager
    def restoring(self) -> Iterator[None]:
        with super().restoring():
            try:
                yield
            finally:
                self._encoded = None

    def train(self, mode: bool = True) -> Self:
        self._encoded = None
        return super().train(mode)

    def _score_at_one_time(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        scores, table = np.empty(targets.shape, np.float32), self._target_table(targets, int(times[0]))
        for rows in slices(len(sources), max(PAIRS_AT_ONCE // (targets.shape[1] + 16), 1)):
            vectors = F.embedding(self.tensor(targets[rows]), table)
            scores[rows] = (
                self.score_vectors(sources[rows], targets[rows], times[rows], vectors).cpu().numpy()
            )
        return scores

    def _target_table(self, targets: np.ndarray, time: int) -> Tensor:
        """Vectors by node. Each target is encoded once for a moment, however many lists it is on."""
        self.seek(int(self.state_position(np.array([time]))[0]))
        nodes = len(self.history.nodes)
        if not self._encoded or self._encoded[0] != (time, len(self.history), nodes):
            sample = self.target_vectors(targets[0, :1], np.array([time]))
            self._encoded = (
                (time, len(self.history), nodes),
                np.zeros(nodes, bool),
                sample.new_empty(nodes, sample.shape[1]),
            )
        _, done, table = self._encoded
        missing = distinct(targets[~done[targets]]).astype(np.int64)
        for part in slices(len(missing), NODES_AT_ONCE):
            some = missing[part]
            table[self.tensor(some)] = self.target_vectors(some.astype(np.int32), np.full(len(some), time))
        done[missing] = True
        return table

    def _encode_at(self, nodes: np.ndarray, time: int) -> Tensor:
        self.seek(int(self.state_position(np.array([time]))[0]))
        chunks = np.array_split(nodes, len(nodes) // NODES_AT_ONCE + 1)
        return torch.cat([self.encode(chunk, np.full(len(chunk), time)) for chunk in chunks])

"""A paper's model without its embeddings, so that nobody credits it with what the counts did."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..metrics import interval
from ..models.embedding import EmbeddingModel
from .scores import MODEL, Judgement


@dataclass(frozen=True)
class WithoutEmbeddings:
    model: EmbeddingModel

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        return self.model.score_without_embeddings(sources, targets, times, ahead)

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray:
        return self.score(sources, np.tile(targets, (len(sources), 1)), np.full(len(sources), time), ahead)

    def shortlist(
        self, sources: np.ndarray, time: Any, among: np.ndarray, repeats: bool, k: int, ahead: bool
    ) -> np.ndarray:
        return self.model.shortlist(sources, time, among, repeats, k, ahead)


def gain(whole: Judgement, without: Judgement) -> dict[str, Any]:
    """Both are of the same rows."""
    own, other = (judged.scores.values[MODEL][judged.headline] for judged in (whole, without))
    return {
        "with": float(own.mean()),
        "without": float(other.mean()),
        "interval": interval(own - other, whole.scores.source),
    }

"""What only some models can do. A model has an ability by having its methods."""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from .model import Objective
    from .workers import Workers


@runtime_checkable
class SharesTraining(Protocol):
    def shared_objective(self, train_stop: int, rng: np.random.Generator, workers: "Workers") -> "Objective":
        """One worker's share of `objective`, where the settings say `data_parallel`."""


@runtime_checkable
class ExplainsScores(Protocol):
    def noted_scores(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool, columns: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores, and for each pair these columns of its features and then its affinity.

        That is the log of how many times likelier the source's sequence makes the target, or else 0.
        """

    def signal_shares(self, start: int) -> dict[str, list[dict[str, Any]]]:
        """By task, which signals matter on the events from `start`."""


@runtime_checkable
class HasSnapshots(Protocol):
    def embed_steps(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The position at which each of the latest snapshots ends, and embeddings [nodes, snapshots, d]."""


@runtime_checkable
class PredictsTimes(Protocol):
    def waits(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For each pair, the expected ticks until its event, from the later of its two nodes' last events."""

    def time_errors(self, slots: np.ndarray) -> dict[str, dict[str, float]]:
        """On these test queries, under `model` and the name of a rule."""

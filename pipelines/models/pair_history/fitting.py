"""Fits the term as the ranker is fitted.

Embeddings score their own training events too well. So a second model of the same recipe learns from the earlier
events, and the blend learns from its scores on the later ones. Both models' scores are put on one scale.
"""

from copy import deepcopy
from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...forecasting.network import minimise
from ...graph import Dataset
from ...graph.arrays import distinct, sample
from ...training.loop import run_epochs
from ...training.model import Model
from ..ranker import Ranker
from ..ranker.encoders import earlier_stop, trained_until
from ..ranker.examples import Examples
from ..ranker.objective import RankingObjective, examples_by_task
from ..ranker.settings import RankerSettings
from .term import EMBEDDING_COLUMNS, PairTerm

if TYPE_CHECKING:
    from ..embedding import EmbeddingModel

QUERIES, EPOCHS = 24_000, 5
QUERY_SHARE = {"next_event": 1.0, "horizon": 1.0}  # with few periods, it would learn their accidents
EARLIER_EPOCHS = 0.5  # of the model's own
BLEND_DECAY = 0.1
SCALE_EVENTS, SCALE_NODES = 20_000, 256


class _Learner(Ranker):
    """A ranker that reads only the term's columns, with the earlier model as its encoder."""

    def __init__(self, earlier: Model, term: PairTerm, dataset: Dataset) -> None:
        shared = earlier.settings.model_dump(include={"seed", "horizon", "allow_self"})
        super().__init__(RankerSettings(**shared, epochs=EPOCHS), dataset.schema)
        self.networks, self.width = term.networks, term.width
        self.to(earlier.device).attach(earlier.history)
        self.signals, self._inputs = earlier.signals, term.inputs
        self.encoder = earlier

    @property
    def reads_catalogue(self) -> bool:
        return False

    def inputs(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, encoder: Model | None
    ) -> Tensor:
        scores = encoder.score(sources, targets, times) if encoder else None
        return self._inputs(encoder or self, sources, targets, times, scores)

    def learn(self, examples: dict[str, Examples], rng: np.random.Generator) -> None:
        self.encoder = None  # or each epoch would reset its state
        of_history = {
            task: replace(own, inputs=own.inputs[..., :-EMBEDDING_COLUMNS]) for task, own in examples.items()
        }
        run_epochs(RankingObjective(self, len(self.history), of_history, {}, rng))


def fit_pair_term(
    model: "EmbeddingModel", dataset: Dataset, epochs: int, rng: np.random.Generator
) -> tuple[Model, int | None]:
    """Gives the model its term, unless the log is too short to divide. The result is as for `Model.held_out`."""
    stop, log = dataset.train_stop, model.history.log
    start = earlier_stop(model, stop)
    if not log.goal[:start].any():
        return model, None
    settings = model.settings.model_copy(update={"epochs": ceil(EARLIER_EPOCHS * epochs)})
    earlier = trained_until(model, type(model), settings, start, start, dataset.extras)
    term = PairTerm(model.tasks).to(model.device)
    term.scale.copy_(_scale(earlier, start, rng))
    learner = _Learner(earlier, term, dataset)
    if not (examples := examples_by_task(learner, 0, stop, QUERIES, rng, shares=QUERY_SHARE)):
        return model, None
    learner.learn(examples, rng)
    for task, own in examples.items():
        _fit_blend(term, task, own[own.inputs[..., -1].any(1).nonzero()[:, 0]], rng)
    scale = _scale(model, stop, rng)
    earlier.pair_term, model.pair_term = term, deepcopy(term)
    model.pair_term.scale.copy_(scale)
    return earlier, start


def _fit_blend(term: PairTerm, task: str, examples: Examples, rng: np.random.Generator) -> None:
    if not len(examples):
        return
    with torch.no_grad():
        h, blend = term.history(task, examples.inputs), term.blends[task]

    def loss(rows: Tensor) -> Tensor:
        batch = examples[rows]
        return batch.loss(blend(h[rows], batch.inputs))

    minimise(blend, loss, len(examples), 256, 200, BLEND_DECAY, rng)


def _scale(model: Model, stop: int, rng: np.random.Generator) -> Tensor:
    """Of its scores between the latest sources and targets, just after its first `stop` events."""
    latest = model.history.log[:stop][-SCALE_EVENTS:]
    sources, targets = (sample(distinct(ends), SCALE_NODES, rng) for ends in (latest.source, latest.target))
    scores = model.score_all(sources, targets, int(latest.time[-1]) + 1)
    return torch.tensor([scores.mean(), scores.std() + 1e-6])

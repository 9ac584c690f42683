"""How the ranker's two networks learn: one for the next event, and one for the horizon."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...graph import NegativeSampler
from ...graph.arrays import sample
from ...training.model import Objective
from ...training.workers import ALONE, Workers
from ..attention import AttentionEncoder
from .encoders import final_encoder
from .examples import Examples, make_examples
from .queries import horizon_queries, next_event_queries

if TYPE_CHECKING:
    from .model import Ranker

STANDARDISING_QUERIES = 2000
FEWEST_STEPS = 60  # in an epoch, so that a small log is learned too
MOST_BOOKMARKED = (
    5_000_000  # events; beyond, a copy of the tallies beside the examples would set the peak of memory
)
MOST_TRUE = {"next_event": 8, "horizon": 10}
QUERY_SHARE = {"next_event": 1.0, "horizon": 0.3}
# NDCG gains more from a source with many true targets, though less than in proportion.
BREADTH_POWER = {"next_event": 0.0, "horizon": 0.7}
# The horizon's queries share a few periods, whose accidents larger steps and a stronger decay smooth over.
OPTIMISER = {"next_event": {"weight_decay": 0.05}, "horizon": {"weight_decay": 0.2, "boost": 2.4}}


def wanted_slots(model: "Ranker") -> np.ndarray:
    """By slot: whether its node is the source of an event whose target the model could recommend.

    Repeats count whatever `allow_seen` says, since any request may ask for them.
    """
    log = model.history.log
    wanted = log.goal & ((log.source != log.target) | model.settings.allow_self)
    return np.column_stack([wanted, wanted & model.schema.undirected]).ravel()


def examples_by_task(
    model: "Ranker",
    start: int,
    stop: int,
    most: int,
    rng: np.random.Generator,
    workers: Workers = ALONE,
    shares: dict[str, float] = QUERY_SHARE,
) -> dict[str, Examples]:
    """Examples for each of the model's networks from the events start..stop; none if no event there is wanted.

    All workers draw the same queries, and each builds the examples of its own share.
    """
    log, wanted = model.history.log, wanted_slots(model)
    slots = 2 * start + np.flatnonzero(wanted[2 * start : 2 * stop])
    uniform = NegativeSampler(np.concatenate([model.target_sampler(stop).nodes, model.catalogue_targets()]))
    examples = {}
    for task in model.networks if len(slots) else ():
        count = ceil(most * shares[task])
        if task == "horizon":
            queries = horizon_queries(log, slots, model.horizon, count, rng)
        else:
            queries = next_event_queries(log, slots, count, rng)
        if model.encoder_has_state or len(log) <= MOST_BOOKMARKED:
            model.bookmark(int(log.position(queries.time[0])))
        own = queries[workers.share(len(queries))]
        made = make_examples(
            model, own, wanted, MOST_TRUE[task], BREADTH_POWER[task], uniform, workers.own(rng)
        )
        examples[task] = replace(made, shares=made.shares * float(own.weight.mean() / queries.weight.mean()))
    return examples


class RankingObjective(Objective):
    """Features do not depend on the weights, so they are computed once for all epochs."""

    measure = "MRR among sampled negatives"
    anneals = True
    model: "Ranker"

    def __init__(
        self,
        model: "Ranker",
        train_stop: int,
        training: dict[str, Examples],
        validation: dict[str, Examples],
        rng: np.random.Generator,
        workers: Workers = ALONE,
    ) -> None:
        super().__init__(model, train_stop)
        self.workers, self.training, self.validation = workers, training, validation
        if not self.training:
            raise InputError(
                "No training event could be recommended: all are self-loops. "
                "Check the source and target columns, or set allow_self=true."
            )
        for task, examples in self.training.items():
            rows = model.tensor(sample(np.arange(len(examples)), STANDARDISING_QUERIES // workers.size, rng))
            model.network(task).standardise(workers.joined(examples[rows].inputs.flatten(0, 1)).float())
        queries = {task: workers.total(len(examples)) for task, examples in self.training.items()}
        self.steps = max(ceil(max(queries.values()) / model.settings.batch_size), FEWEST_STEPS)
        self.batch_sizes = {task: ceil(count / self.steps) for task, count in queries.items()}

    def finish(self) -> None:
        model = self.model
        model.signals.cursor.drop_bookmark()
        if isinstance(model.encoder, AttentionEncoder):
            self.training = self.validation = {}
            model.use_encoder(final_encoder(model, model.encoder, self.train_stop))

    def optimiser(self) -> torch.optim.Optimizer:
        groups = [
            {"params": network.parameters()} | OPTIMISER[task]
            for task, network in self.model.networks.items()
        ]
        return torch.optim.AdamW(groups, fused=True)

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        own = self.workers.own(rng)
        batches = {task: self._batches(task, own) for task in self.training}
        for step in range(self.steps):
            yield torch.stack([self._loss(task, rows[step]) for task, rows in batches.items()]).sum()

    def validate(self, rng: np.random.Generator) -> float:
        ranks = [
            self.workers.mean(
                each.reciprocal_rank(self.model.network(task)(each.inputs)), float(each.shares.sum())
            )
            for task, each in self.validation.items()
        ]
        return float(np.mean(ranks)) if ranks else 0.0

    def _batches(self, task: str, rng: np.random.Generator) -> Tensor:
        size = max(self.workers.part(self.batch_sizes[task]), 1)
        return self.model.tensor(np.resize(rng.permutation(len(self.training[task])), (self.steps, size)))

    def _loss(self, task: str, rows: Tensor) -> Tensor:
        """Weighted so that the workers' mean is the loss of the whole batch, however it divides among them."""
        batch, whole = self.training[task][rows], self.batch_sizes[task]
        loss = batch.loss(self.model.network(task)(batch.inputs))
        return (
            loss if self.workers.size == 1 else loss * (self.workers.size * self.workers.part(whole) / whole)
        )

"""A short trial of whether the attention encoder is worth its cost on a log.

A briefly trained encoder scores the later training events. Two networks learn from the first of those, one with
its scores and one without, and the last ones validate them.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...training.loop import run_epochs
from .columns import ENCODER_COLUMNS
from .encoders import earlier_encoder, earlier_stop
from .examples import Examples
from .objective import RankingObjective, examples_by_task

if TYPE_CHECKING:
    from .model import Ranker

FEWEST_EVENTS = 10_000  # goal events for the encoder to learn from
ENCODER_EPOCHS, ENCODER_EVENTS = 2, 300_000
EPOCHS, VALIDATION_SHARE = 2, 0.35
# A longer log's encoder costs more, so its trial is more exact.
QUERIES, EVENTS_PER_QUERY = (12_000, 60_000), 50
FEWEST_QUERIES = 1000
LEAST_FALL = 0.005  # the share by which the loss must fall
NEGLIGIBLE_RISE = 0.01  # a share of the MRR that is not worth several times the training
STANDARD_ERRORS = 2


def passes_trial(ranker: "Ranker", stop: int) -> bool:
    start = earlier_stop(ranker, stop)
    if np.count_nonzero(ranker.history.log.goal[:start]) < FEWEST_EVENTS:
        return False
    encoder = earlier_encoder(ranker, stop, epochs=ENCODER_EPOCHS, train_events=ENCODER_EVENTS)
    tried, rng = _blank(ranker), np.random.default_rng(ranker.settings.seed)
    tried.use_encoder(encoder)
    queries = int(np.clip(stop // EVENTS_PER_QUERY, *QUERIES))
    examples = examples_by_task(tried, start, stop, queries, rng).get("next_event")
    if examples is None or len(examples) < FEWEST_QUERIES:
        return False
    aided = _validated(ranker, examples)
    examples.inputs[..., -len(ENCODER_COLUMNS) :] = 0
    return is_worthwhile(aided, _validated(ranker, examples))


class Outcome(NamedTuple):
    """By validation query."""

    losses: Tensor
    reciprocal_ranks: Tensor


def is_worthwhile(aided: Outcome, alone: Outcome) -> bool:
    """The loss shows a gain from few queries, but also one far down the lists, which the ranks can rule out."""
    fall, rise = alone.losses - aided.losses, aided.reciprocal_ranks - alone.reciprocal_ranks
    loss_falls = fall.mean() > max(LEAST_FALL * alone.losses.mean(), _chance(fall))
    # Where the loss falls, ranks that get worse are bad luck, and rule nothing out.
    largest_rise = rise.mean().clamp(min=0) + _chance(rise)
    return bool(loss_falls and largest_rise > NEGLIGIBLE_RISE * alone.reciprocal_ranks.mean())


def _chance(differences: Tensor) -> Tensor:
    return STANDARD_ERRORS * differences.std() / len(differences) ** 0.5


def _blank(ranker: "Ranker") -> "Ranker":
    """For the next event alone, and with the same first weights each time."""
    settings = ranker.settings.model_copy(update={"horizon": 0, "epochs": EPOCHS})
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        blank = type(ranker)(settings, ranker.schema).to(ranker.device)
    blank.attach(ranker.history)
    blank.signals = ranker.signals
    return blank


def _validated(ranker: "Ranker", examples: Examples) -> Outcome:
    model, rows = _blank(ranker), torch.arange(len(examples), device=ranker.device)
    cut = round((1 - VALIDATION_SHARE) * len(examples))
    training, validation = examples[rows[:cut]], examples[rows[cut:]]
    rng = np.random.default_rng(model.settings.seed)
    run_epochs(RankingObjective(model, len(model.history), {"next_event": training}, {}, rng))
    with torch.no_grad():
        scores = model.network("next_event")(validation.inputs)
    return Outcome(validation.ranking_losses(scores), validation.reciprocal_ranks_among_all(scores))

"""A short trial of whether the attention encoder is worth its cost on a log.

A briefly trained encoder scores the later training events. Two networks learn from the first of those, one with
its scores and one without, and the last ones validate them.
"""

from typing import TYPE_CHECKING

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
QUERIES, EPOCHS, VALIDATION_SHARE = 12_000, 2, 0.35
FEWEST_QUERIES = 1000
LEAST_GAIN, STANDARD_ERRORS = 0.005, 2  # the loss must fall by this share, and by more than chance


def passes_trial(ranker: "Ranker", stop: int) -> bool:
    start = earlier_stop(ranker, stop)
    if np.count_nonzero(ranker.history.log.goal[:start]) < FEWEST_EVENTS:
        return False
    encoder = earlier_encoder(ranker, stop, epochs=ENCODER_EPOCHS, train_events=ENCODER_EVENTS)
    tried, rng = _blank(ranker), np.random.default_rng(ranker.settings.seed)
    tried.use_encoder(encoder)
    examples = examples_by_task(tried, start, stop, QUERIES, rng).get("next_event")
    if examples is None or len(examples) < FEWEST_QUERIES:
        return False
    aided = _validation_losses(ranker, examples)
    examples.inputs[..., -len(ENCODER_COLUMNS) :] = 0
    alone = _validation_losses(ranker, examples)
    gains = alone - aided
    chance = STANDARD_ERRORS * gains.std() / len(gains) ** 0.5
    return bool(gains.mean() > max(LEAST_GAIN * alone.mean(), chance))


def _blank(ranker: "Ranker") -> "Ranker":
    """For the next event alone, and with the same first weights each time."""
    settings = ranker.settings.model_copy(update={"horizon": 0, "epochs": EPOCHS})
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        blank = type(ranker)(settings, ranker.schema).to(ranker.device)
    blank.attach(ranker.history)
    blank.signals = ranker.signals
    return blank


def _validation_losses(ranker: "Ranker", examples: Examples) -> Tensor:
    model, rows = _blank(ranker), torch.arange(len(examples), device=ranker.device)
    cut = round((1 - VALIDATION_SHARE) * len(examples))
    training, validation = examples[rows[:cut]], examples[rows[cut:]]
    rng = np.random.default_rng(model.settings.seed)
    run_epochs(RankingObjective(model, len(model.history), {"next_event": training}, {}, rng))
    with torch.no_grad():
        return validation.ranking_losses(model.network("next_event")(validation.inputs))

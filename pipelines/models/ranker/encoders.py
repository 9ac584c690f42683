"""Trains the ranker's encoder.

Its score on its own training events is optimistic. So it first learns from the earlier events, and the ranker sees
its scores on the later ones. Only then does it go on to learn from those too.
"""

from math import ceil
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...errors import InputError
from ...graph import Dataset, Schema
from ...training import train
from ...training.model import Model
from ...training.settings import ModelSettings
from ..attention import AttentionEncoder

if TYPE_CHECKING:
    from .model import Ranker

LATER_SHARE = 0.25  # of the training events, unless fewer hold both of these:
LATER_EVENTS, LATER_HORIZONS = 150_000, 2
LAST_EPOCHS = 0.35  # on all events, as a share of the epochs on the earlier ones
LAST_RATE = 0.5


def earlier_stop(model: Model, stop: int) -> int:
    log = model.history.log
    times = log.time[:stop]
    enough = min(int(times[-min(LATER_EVENTS, stop)]), int(times[-1]) - LATER_HORIZONS * model.horizon)
    return int(log.position(max(int(times[-ceil(LATER_SHARE * stop)]), enough)))


def earlier_encoder(ranker: "Ranker", stop: int, **changes: Any) -> Model:
    """Trained on the earlier of the first `stop` events."""
    log, settings = ranker.history.log, ranker.settings.for_encoder().model_copy(update=changes)
    stop = earlier_stop(ranker, stop)
    learned = int(log.position(log.time[int(stop * (1 - settings.validation))]))
    if not log.goal[:learned].any() or (settings.validation and not log.goal[learned:stop].any()):
        raise InputError("The log has too few distinct times to share with an encoder. Leave `encoder` out.")
    return trained_until(ranker, ranker.settings.encoder_type, settings, learned, stop)


def final_encoder(ranker: "Ranker", earlier: AttentionEncoder, stop: int) -> Model:
    """Only this encoder can go on from where it was. Another's scores would come out on a new scale."""
    own = earlier.settings
    changes = {"epochs": ceil(LAST_EPOCHS * own.epochs), "learning_rate": LAST_RATE * own.learning_rate}
    settings = own.model_copy(update=changes)
    return trained_until(ranker, AttentionEncoder, settings, stop, stop, start_from=earlier.state_dict())


def trained_until[Trained: Model](
    owner: Model,
    model_type: type[Trained],
    settings: ModelSettings,
    train_stop: int,
    stop: int,
    extras: dict[str, np.ndarray] | None = None,
    **options: Any,
) -> Trained:
    """A model on the owner's history that has learned from its first events, and been validated up to `stop`."""
    log = owner.history.log
    schema = reaching(owner.schema, int(log.ends[:train_stop].max()) + 1, int(log.time[stop - 1]))
    dataset = Dataset(owner.history, schema, train_stop, stop, extras or {})
    model, _ = train(model_type, settings, dataset, heads=False, **options)
    model.attach(owner.history)
    return cast(Trained, model)


def reaching(schema: Schema, nodes: int, time: int) -> Schema:
    return schema.model_copy(update={"trained_nodes": nodes, "trained_until": time})

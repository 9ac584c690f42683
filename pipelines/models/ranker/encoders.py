"""Trains the ranker's encoder.

Its score on its own training events is optimistic. So it first learns from the earlier events, and the ranker sees
its scores on the later ones. Only then does it go on to learn from those too.
"""

from math import ceil
from typing import TYPE_CHECKING, Any

from ...errors import InputError
from ...graph import Dataset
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


def earlier_stop(ranker: "Ranker", stop: int) -> int:
    log = ranker.history.log
    times = log.time[:stop]
    enough = min(int(times[-min(LATER_EVENTS, stop)]), int(times[-1]) - LATER_HORIZONS * ranker.horizon)
    return int(log.position(max(int(times[-ceil(LATER_SHARE * stop)]), enough)))


def earlier_encoder(ranker: "Ranker", stop: int, **changes: Any) -> Model:
    """Trained on the earlier of the first `stop` events."""
    log, settings = ranker.history.log, ranker.settings.for_encoder().model_copy(update=changes)
    stop = earlier_stop(ranker, stop)
    learned = int(log.position(log.time[int(stop * (1 - settings.validation))]))
    if not log.goal[:learned].any() or (settings.validation and not log.goal[learned:stop].any()):
        raise InputError("The log has too few distinct times to share with an encoder. Leave `encoder` out.")
    return _trained(ranker, settings, learned, stop)


def final_encoder(ranker: "Ranker", earlier: AttentionEncoder, stop: int) -> Model:
    """Only this encoder can go on from where it was. Another's scores would come out on a new scale."""
    own = earlier.settings
    changes = {"epochs": ceil(LAST_EPOCHS * own.epochs), "learning_rate": LAST_RATE * own.learning_rate}
    return _trained(ranker, own.model_copy(update=changes), stop, stop, start_from=earlier.state_dict())


def _trained(ranker: "Ranker", settings: ModelSettings, train_stop: int, stop: int, **options: Any) -> Model:
    log = ranker.history.log
    reach = [int(log.ends[:train_stop].max()) + 1, int(log.time[stop - 1])]
    dataset = Dataset(ranker.history, ranker.encoder_schema(reach), train_stop, stop)
    encoder, _ = train(ranker.settings.encoder_type, settings, dataset, forecasts=False, **options)
    encoder.attach(ranker.history)
    return encoder

"""Fit a model to events, and judge it on later ones."""

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..evaluation.evaluate import Evaluation, evaluate_from
from ..events import Events
from ..graph import Dataset
from ..models import DEFAULT_MODEL, model_class, model_settings
from ..models.settings import ModelSettings
from ..ranking import Eligibility
from ..training import choose_device, train
from ..training.room import require_room, require_room_for_events
from .intake import selected
from .recommender import Recommender

if TYPE_CHECKING:
    from ..ingest.spool import Log


def fit(
    events: Events, model: str = DEFAULT_MODEL, *, progress: bool | None = None, **settings: Any
) -> Recommender:
    """Train on `events`, stopping early on their last `validation` share. The result has observed them all."""
    events = selected(events, None, None)
    conditions: Mapping[str, Any] = {"where": events.where, "goal": events.goal}
    chosen = model_settings(model, {**conditions, **settings})
    choose_device(chosen.device)
    show = sys.stderr.isatty() if progress is None else progress
    dataset = prepare_for(events, chosen)
    require_room(model_class(model), chosen, dataset)
    return fit_prepared(dataset, model, chosen, progress=show)


def prepare_for(events: "Log", settings: ModelSettings, test: float = 0.0) -> Dataset:
    """A spool must have been selected by the settings' `where` and `goal` already."""
    from ..prepare import prepare

    log = selected(events, settings.where, settings.goal) if isinstance(events, Events) else events
    require_room_for_events(len(log), settings)
    dataset = prepare(log, settings.validation, test)
    settings.horizon_ticks(dataset.schema)  # refuse a horizon that this clock cannot read before any training
    return _with_extras(dataset, settings)


def _with_extras(dataset: Dataset, settings: ModelSettings) -> Dataset:
    """With what these settings' model needs beyond the events, unless it is there already."""
    digest = hashlib.sha256(settings.model_dump_json(exclude={"device"}).encode()).hexdigest()
    if not settings.preparation or dataset.extras_for == digest:
        return dataset
    extras = resolve_name(f"tidegraph.pipelines.prepare.{settings.preparation}")(dataset, settings)
    return replace(dataset, extras=extras, extras_for=digest)


def fit_prepared(dataset: Dataset, name: str, settings: ModelSettings, **options: Any) -> Recommender:
    """`options` go to `train`. The result has observed the whole dataset, its test events too."""
    eligibility = Eligibility.read(settings)
    model, training = train(model_class(name), settings, _with_extras(dataset, settings), **options)
    model.history.append(dataset.history.log[dataset.validation_stop :])
    return Recommender(name, model, eligibility, training)


def evaluate(model: Recommender, events: Events, sample: int | None = None) -> Evaluation:
    """Judge a copy of the model, and the baselines, on later events; `sample` is how many of them to rank."""
    if sample is not None and sample < 1:
        raise InputError(f"sample={sample} is not allowed. Judge at least one event.")
    events = selected(events, model.model.settings.where, model.model.settings.goal)
    if len(events) and events.table["time"][0].as_py() < model.newest:
        raise InputError(
            "Some of these events are older than the newest the model has observed, so it may have seen them. "
            "Evaluate on later events only; Events.split divides a log at a time."
        )
    judged = model.copy()
    start = len(judged.model.history)
    judged.observe(events)
    return evaluate_from(judged.model, judged.eligibility, start, sample)

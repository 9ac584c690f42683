"""Fit a model to events."""

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..events import Events
from ..graph import Dataset
from ..models import DEFAULT_MODEL, model_class, model_settings
from ..training import choose_device, train
from ..training.memory import check_event_count, check_memory
from ..training.settings import ModelSettings
from .eligibility import Eligibility
from .intake import selected
from .recommender import Recommender

if TYPE_CHECKING:
    from ..ingest.event_file import EventSource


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
    check_memory(dataset, (model_class(model), chosen))
    return fit_prepared(dataset, model, chosen, progress=show)


def prepare_for(events: "EventSource", settings: ModelSettings, test: float = 0.0) -> Dataset:
    """A spool must have been selected by the settings' `where` and `goal` already."""
    from ..prepare import prepare

    log = selected(events, settings.where, settings.goal) if isinstance(events, Events) else events
    check_event_count(len(log), settings)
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

"""Fit a model to events."""

import hashlib
import sys
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from ..events import Events
from ..graph import Dataset
from ..models import DEFAULT_MODEL, model_class, model_settings
from ..training import choose_device, train
from ..training.memory import check_event_count, check_memory
from ..training.settings import ModelSettings
from .eligibility import Eligibility
from .intake import selected
from .policy import Policy
from .recommender import Recommender
from .sifting import fit_sieve


def fit(
    events: Events, model: str = DEFAULT_MODEL, *, progress: bool | None = None, **settings: Any
) -> Recommender:
    """Train on all of `events`, for as many epochs as did best with their last `validation` share held out."""
    from ..prepare import prepare, split, split_by_shares

    events = selected(events)
    applied = {"where": events.where, "goal": events.goal, "value": events.value}
    chosen = model_settings(model, applied | settings)
    choose_device(chosen.device)
    show = sys.stderr.isatty() if progress is None else progress
    events = selected(events, *chosen.selection)
    check_event_count(len(events), chosen)
    dataset = prepare(events)
    stops = split_by_shares(dataset.history.log, chosen.validation)
    check_memory(dataset, (model_class(model), chosen))
    if not chosen.validation or chosen.epochs == 1:
        return fit_prepared(dataset, model, chosen, progress=show)
    trial = split(dataset, events, stops), model, chosen.abridged()
    validated = fit_prepared(*trial, progress=show, heads=False).training
    return fit_prepared(dataset, model, chosen, validated=validated, progress=show)


def prepare_for(events: Events, settings: ModelSettings, test: float = 0.0) -> Dataset:
    """With the last `validation` and `test` shares kept out of training, as published protocols have it."""
    from ..prepare import prepare, split, split_by_shares

    events = selected(events, *settings.selection)
    dataset = prepare(events)
    stops = split_by_shares(dataset.history.log, settings.validation, test)
    return with_extras(split(dataset, events, stops), settings)


def with_extras(dataset: Dataset, settings: ModelSettings) -> Dataset:
    """With what these settings' model needs beyond the events, unless it is there already."""
    digest = hashlib.sha256(repr(settings.recipe()).encode()).hexdigest()
    if not settings.preparation or dataset.extras_for == digest:
        return dataset
    extras = resolve_name(f"tidegraph.pipelines.prepare.{settings.preparation}")(dataset, settings)
    return replace(dataset, extras=extras, extras_for=digest)


def fit_prepared(dataset: Dataset, name: str, settings: ModelSettings, **options: Any) -> Recommender:
    """`options` go to `train`. The result shares the dataset's history, its test events included."""
    eligibility = Eligibility.read(settings)
    model, training = train(model_class(name), settings, with_extras(dataset, settings), **options)
    # Only scores that the heads have been fitted to are log-odds, which the sieve's check needs.
    if settings.sieve and model.heads.rate:
        model.sieve = fit_sieve(model, Policy.of(model, eligibility))
    if model.history is not dataset.history:
        model.attach(dataset.history)
    return Recommender(name, model, eligibility, training)

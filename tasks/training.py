"""Backtests, the gate between two of them, and the weights that are then served."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..pipelines.evaluation import gate as gating
from ..pipelines.evaluation.fit_check import Reference, fault_of
from ..pipelines.evaluation.list_scores import ListScores, score_lists_from
from ..pipelines.graph import Dataset
from ..pipelines.prepare import Split, split
from ..pipelines.recommending import Recommender, fit_prepared
from ..pipelines.recommending.resuming import resume_state
from ..pipelines.recommending.reuse import starting_weights
from ..pipelines.training import Training
from ..storage.errors import LastingError
from .data import split_for
from .night import Night
from .prepared import drop_model
from .scoring import Scores, champion_reference, score_unseen
from .settings import AllSettings, digest_of
from .step import say, step


@dataclass(frozen=True)
class Backtest:
    settings: AllSettings
    stops: Split
    training: Training
    scores: Scores
    reference: Reference
    lists: ListScores | None  # for the gate
    saved_model: Path | None  # of a candidate, which `promote` may choose though the gate did not


@step
def backtest(night: Night, settings: AllSettings) -> Backtest:
    """It starts cold, because any earlier weights may have seen its test events."""
    drop_model()
    prepared, stops = night.prepared, split_for(settings, night.prepared)
    folder = night.workspace.scratch / f"backtest-{digest_of(settings.recipe)}"
    fitted = _fit(night, settings, split(prepared.dataset, prepared.events, stops), "a backtest")
    scores = score_unseen(night, fitted, folder / "scores")
    is_gated = night.plan.action == "gate"
    lists = score_lists_from(fitted, stops.validation_stop, gating.LISTS) if is_gated else None
    reference, saved_model = Reference.of(fitted, stops.validation_stop), None
    if is_gated and settings.recipe == night.plan.settings.recipe:
        fitted.save(saved_model := folder / "model")
    return Backtest(settings, stops, fitted.training, scores, reference, lists, saved_model)


@step
def gate(night: Night, candidate: Backtest, champion: Backtest) -> gating.Comparison:
    assert candidate.lists is not None and champion.lists is not None
    return gating.compare(candidate.lists, champion.lists, night.plan.settings.run.margin)


@step
def fit_on_all_events(night: Night, winner: Backtest | None) -> Path:
    """Without tonight's `winner`, the champion's recipe is trained for as many epochs as before."""
    prepared, previous, weights = night.prepared, night.setup.previous, None
    if winner:
        settings, validated, reference = winner.settings, winner.training, winner.reference
    else:
        assert previous
        settings = night.plan.settings
        champion = prepared.bind(previous.saved_model, settings.model)
        # The log may have outgrown the choices of an earlier trial.
        validated, reference = replace(champion.training, choices={}), champion_reference(champion)
        del champion
        drop_model()
        weights = (
            starting_weights(previous.saved_model, prepared.dataset) if settings.run.warm_start else None
        )
    fitted = _fit(night, settings, prepared.dataset, "publishing", validated=validated, start_from=weights)
    resume_state(fitted.model)
    if fault := fault_of(fitted, reference):
        raise LastingError(
            f"The fit on all events went wrong: {fault}. The last release stays. "
            "Run it again with another --seed or a lower learning_rate, or pin the champion with `tidegraph promote`."
        )
    chosen = {f"chosen_{name}": value for name, value in fitted.training.choices.items()}
    night.tracker.log_settings(night.run_id, {"warm_started": bool(weights)} | chosen)
    return _saved(night, fitted)


@step
def refresh(night: Night) -> Path:
    previous = night.setup.previous
    assert previous
    return _saved(night, night.prepared.bind(previous.saved_model, night.plan.settings.model))


def _saved(night: Night, recommender: Recommender) -> Path:
    recommender.save(folder := night.workspace.scratch / "served")
    drop_model()
    return folder


def _fit(night: Night, settings: AllSettings, dataset: Dataset, purpose: str, **options: Any) -> Recommender:
    """A run that was cut short goes on from its last epoch, if events and settings are still the same."""
    name, checkpoints, inputs = settings.run.model, night.workspace.checkpoints, night.plan.inputs
    job = digest_of(settings.recipe, dataset.train_stop, dataset.validation_stop, settings.run.warm_start)
    checkpoint = checkpoints / f"{inputs}-{job}.safetensors"
    for stale in set(checkpoints.glob("*")) - set(checkpoints.glob(f"{inputs}-*")):
        stale.unlink()
    start = " from the champion's weights" if options.get("start_from") else ""
    start = " from its last finished epoch" if checkpoint.exists() else start
    say(f"Training {name} for {purpose} on {dataset.train_stop:,} events{start}.")
    if settings.run.ray_address and settings.model.data_parallel:
        from .remote.training import fit_together

        options |= {"checkpoint": checkpoint}
        return fit_together(dataset, name, settings.model, night.workspace.scratch, options, say)
    return fit_prepared(
        dataset, name, settings.model, progress=sys.stderr.isatty(), checkpoint=checkpoint, **options
    )

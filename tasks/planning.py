"""What tonight calls for: a backtest, a gate, a training, a refresh, or nothing."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..pipelines.errors import InputError
from ..pipelines.graph import Schema
from ..pipelines.recommending import Eligibility
from ..pipelines.recommending.intake import check_columns
from ..pipelines.recommending.saved import Description
from ..storage.releases import Release, TrainingClock
from ..storage.tracking import tracking_place
from .prepared import Prepared
from .settings import SHARE, AllSettings, digest_of
from .setup import Setup, recipe_of
from .step import say, step

RETRAIN_SHARE = 0.05
# These shape no release. The recipe is left out too, since it is compared with the champion's.
NOT_INPUTS = {"model", "keep", "max_silence", "retrain_after", "warm_start", "margin", "test", "sample"}
NOT_INPUTS |= {"publish_to"}


@dataclass(frozen=True)
class Plan:
    action: Literal["backtest", "gate", "retrain", "refresh"]
    reason: str
    settings: AllSettings  # with the champion's recipe, where the gate has lately refused the one asked for
    inputs: str


@step
def has_work(setup: Setup, staged: Path) -> bool:
    store, previous, champion = setup.workspace.store, setup.previous, setup.champion
    if not previous or not champion or store.held() or previous.inputs != inputs_digest(setup, staged):
        return True
    if setup.settings.run.name not in (None, previous.name):
        return True
    log = TrainingClock(newest=previous.latest.as_of, events=store.totals().events)
    candidate = _candidate(setup.settings, champion, previous, log.newest)
    return candidate.recipe != recipe_of(champion) or _is_due(setup, champion, previous, log)


def plan_night(setup: Setup, prepared: Prepared, staged: Path, stored_events: int) -> Plan:
    settings, previous, champion = setup.settings, setup.previous, setup.champion
    inputs, schema = inputs_digest(setup, staged), prepared.dataset.schema
    if not previous or not champion:
        return Plan("backtest", "The first model becomes champion.", settings, inputs)
    log = TrainingClock(newest=schema.trained_until, events=stored_events)
    if previous.latest.pinned:
        _check_readable(champion, prepared, previous)
        return Plan("refresh", "The champion is pinned, so its weights stay.", settings, inputs)
    settings = _candidate(settings, champion, previous, log.newest)
    if settings.recipe != recipe_of(champion):
        return Plan("gate", "The recipe has changed.", settings, inputs)
    if not champion.schema.has_columns_of(schema) or _is_new_task(settings, champion, schema):
        return Plan("backtest", "The task has changed, so the model is trained anew.", settings, inputs)
    if _is_due(setup, champion, previous, log):
        return Plan("retrain", "The champion's recipe is trained again on all events.", settings, inputs)
    return Plan("refresh", "The weights stay, and the state and the tables move on.", settings, inputs)


def kept_horizon(setup: Setup) -> int | None:
    """An inferred horizon stays as the log grows."""
    previous, champion = setup.previous, setup.champion
    return champion.horizon if previous and champion and "horizon" not in previous.memory.settings else None


def trial_key(settings: AllSettings, champion: Description) -> str:
    task, run = settings.model, settings.run
    key = settings.recipe, recipe_of(champion), task.where, task.goal, task.horizon, run.test, run.margin
    return digest_of(*key)  # `value` plays no part in the lists that the gate compares


def inputs_digest(setup: Setup, staged: Path) -> str:
    """Of all that decides what the same weights would publish."""
    settings = setup.settings
    return digest_of(
        setup.workspace.store.fingerprint(staged),
        {
            name: value
            for name, value in settings.remembered().items()
            if name not in {*NOT_INPUTS, *settings.recipe}
        },
        Eligibility.read(settings.model).model_dump(),
        labels_digest(settings),
        tracking_place(),
    )


def labels_digest(settings: AllSettings) -> object:
    labels = settings.clusters.labels
    return labels and labels.is_file() and hashlib.sha256(labels.read_bytes()).hexdigest()


def _candidate(settings: AllSettings, champion: Description, previous: Release, newest: int) -> AllSettings:
    if newest >= previous.next_trials.get(trial_key(settings, champion), newest):
        return settings
    when = champion.schema.clock.written(previous.next_trials[trial_key(settings, champion)])
    say(f"The gate has not passed this recipe, and tries it again once the log reaches {when}.")
    return settings.with_recipe(recipe_of(champion))


def _is_new_task(settings: AllSettings, champion: Description, schema: Schema) -> bool:
    old, new = champion.settings, settings.model
    return (old.selection, champion.horizon) != (new.selection, new.horizon_ticks(schema))


def _is_due(setup: Setup, champion: Description, previous: Release, log: TrainingClock) -> bool:
    started, after = previous.training_clock, setup.settings.run.retrain_after
    if previous.latest.pinned:
        return False
    is_undone = started.ingest is not None and started.ingest not in setup.workspace.store.ingest_ids()
    if is_undone or not started.events:
        return True
    elapsed, growth = log.newest - started.newest, abs(log.events / started.events - 1)
    if after is None:
        return elapsed >= (champion.horizon or champion.schema.default_horizon) or growth >= RETRAIN_SHARE
    if share := SHARE.fullmatch(after):
        return growth >= float(share[1]) / 100
    return max(elapsed, 0) >= champion.schema.clock.duration(after)


def _check_readable(champion: Description, prepared: Prepared, previous: Release) -> None:
    try:
        check_columns(champion.schema, prepared.events.blank)
    except InputError as error:
        number = previous.latest.champion
        raise InputError(
            f"The pinned version {number} cannot read these events. {error} Or lift the pin with "
            f"`tidegraph promote {number}`, after `tidegraph ingest --undo` if an ingest made the change."
        ) from None

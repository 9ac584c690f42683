"""From raw logs to a prepared dataset. The store changes last, once nothing can be refused any more."""

import shutil
from pathlib import Path

from ..pipelines.clustering import check_clustering
from ..pipelines.clustering.embedding import settings_of_model
from ..pipelines.errors import InputError, SettingsError
from ..pipelines.models import model_class
from ..pipelines.prepare import Split, backtest_split
from ..pipelines.recommending import Eligibility, Policy
from ..pipelines.recommending.fitting import with_extras
from ..pipelines.training.memory import check_memory
from ..storage.events import IngestResult
from .planning import Plan, kept_horizon, plan_night
from .prepared import Prepared
from .settings import AllSettings
from .setup import Setup
from .step import say, step
from .wording import differences


@step
def ingest(setup: Setup) -> Path:
    store, staged = setup.workspace.store, setup.workspace.scratch / "staged"
    if not setup.logs and not store.exists():
        raise InputError(
            f"There are no events in {setup.workspace.path} yet. Name a log: tidegraph run LOG. "
            "`tidegraph example` writes one to try."
        )
    shutil.rmtree(staged, ignore_errors=True)
    return store.stage(setup.logs, setup.settings.log, staged)


@step
def validate(setup: Setup, staged: Path) -> Path:
    return setup.workspace.store.validate(staged)


@step
def prepare(setup: Setup, staged: Path) -> Prepared:
    workspace, settings = setup.workspace, setup.settings
    champion = setup.previous.saved_model if setup.previous else None
    prepared = Prepared.write(
        workspace.store, workspace, settings.model, kept_horizon(setup), staged, champion
    )
    settings.model.horizon_ticks(prepared.dataset.schema)
    if (after := settings.run.retrain_after) and not after.endswith("%"):
        prepared.dataset.schema.clock.duration(after)
    return prepared


@step
def plan(setup: Setup, prepared: Prepared, staged: Path) -> Plan:
    """Also refuses what the plan could not carry out."""
    planned = plan_night(setup, prepared, staged, setup.workspace.store.totals(staged).events)
    settings = planned.settings
    _check_named_lists(settings, prepared)
    jobs = [(model_class(settings.run.model), settings.model)]
    if settings.run.clustering:
        check_clustering(prepared.events, settings.clusters)
        machine = {"max_memory": settings.model.max_memory, "device": settings.model.device}
        jobs.append(
            (model_class(settings.clusters.cluster_model), settings_of_model(settings.clusters, **machine))
        )
    check_memory(prepared.dataset, *jobs, evaluated=True)
    if planned.action in ("backtest", "gate"):
        split_for(settings, prepared)
        with_extras(prepared.dataset, settings.model)
    return planned


def _check_named_lists(settings: AllSettings, prepared: Prepared) -> None:
    schema, rules = prepared.dataset.schema, Eligibility.read(settings.model)
    policy = Policy(rules, prepared.dataset.history, schema.undirected)
    for name, own in rules.lists.items():
        try:
            policy.narrowed(own, schema.clock)
        except SettingsError as error:
            raise SettingsError(f"In the list {name!r}: {error}") from None


def split_for(settings: AllSettings, prepared: Prepared) -> Split:
    dataset, model = prepared.dataset, settings.model
    return backtest_split(
        dataset.history.log, model.horizon_ticks(dataset.schema), model.validation, settings.run.test
    )


@step
def store_events(setup: Setup, staged: Path) -> IngestResult:
    store = setup.workspace.store
    before, result = store.mapping(), store.commit(staged)
    if before and (after := store.mapping()):
        for change in differences(before.model_dump(mode="json"), after.model_dump(mode="json")):
            say(f"Changed since the last run: {change}")
    say(str(result))
    return result

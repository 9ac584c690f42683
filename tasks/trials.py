"""The steps of `compare`."""

import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from prefect.runtime import flow_run

from ..pipelines.artifacts import write_artifact
from ..pipelines.clock import Clock
from ..pipelines.errors import SettingsError
from ..pipelines.evaluation.trial import MEASURES, RESULT, Trial
from ..pipelines.models import DEFAULT_MODEL, MODELS, model_class
from ..pipelines.prepare import split
from ..pipelines.recommending import Eligibility
from ..pipelines.settings import refuse_unknown
from ..pipelines.training.memory import check_memory
from ..pipelines.training.settings import FILTERS, RULES
from ..storage.registry import WINNER, Registry
from ..storage.releases import current_release
from ..storage.remembered import recall
from ..storage.reports import LEADERBOARD_ARTIFACTS, store_reports
from ..storage.tracking import Tracker
from ..storage.workspace import Workspace
from . import trial_process
from .data import split_for
from .night import log_scores
from .prepared import Prepared, drop_history
from .publishing import register_package
from .remembering import combine
from .settings import AllSettings, self_contained
from .setup import Setup, logs_and_config
from .step import say, step
from .trial_process import Ending

SAME_FOR_ALL = RULES | {"validation"}
MOST_TRIALS = 500


@step
def plan_trials(
    workspace: Workspace,
    logs: list[str],
    flags: Mapping[str, Any],
    config: str | None,
    models: Sequence[str] | None,
    grid: Mapping[str, Sequence[Any]],
    by: str | None,
) -> tuple[Setup, list[Trial]]:
    """Without `models`: the run's own model for a grid, and otherwise all. Each takes the settings that it has.

    The task and the filters are those that a run would have. Nothing is remembered.
    """
    logs, configured = logs_and_config(logs, config)
    memory = recall(workspace, current_release(workspace)).model_copy(update={"overruled": []})
    own = combine(memory, configured, flags).values
    models = list(dict.fromkeys(models or ([own.get("model", DEFAULT_MODEL)] if grid else MODELS)))
    fields = {model: model_class(model).settings_type.model_fields for model in models}
    refuse_unknown("grid setting", grid, {name for known in fields.values() for name in known} - SAME_FOR_ALL)
    if not 0 < len(models) * math.prod(map(len, grid.values())) <= MOST_TRIALS:
        raise SettingsError(
            f"A comparison has 1 to {MOST_TRIALS} trials. Give each grid setting a few values."
        )

    def settings_of(model: str, **changes: Any) -> AllSettings:
        values = combine(memory, configured, {**flags, "model": model}).values
        return AllSettings.parse(values | changes, [*models, own.get("model", DEFAULT_MODEL)])

    first = settings_of(models[0])  # its split is everyone's
    if not first.model.validation:
        raise SettingsError("The winner is chosen on validation events. Set validation above 0.")
    ahead = first.model.horizon is None or Clock().duration(first.model.horizon) > 0
    measures = MEASURES if ahead else MEASURES[1:]
    refuse_unknown("measure", [measure := by or measures[0]], measures)
    trials: list[Trial] = []
    for model in models:
        varied = [name for name in grid if name in fields[model]]
        for values in itertools.product(*(grid[name] for name in varied)):
            changes = dict(zip(varied, values, strict=True))
            trials.append(
                Trial(
                    model=model,
                    varied=changes,
                    settings=settings_of(model, **changes).model.model_dump(mode="json"),
                    measure=measure,
                    sample=first.run.sample,
                    dataset=workspace.scratch / "dataset",
                    folder=workspace.scratch / f"trial-{len(trials)}",
                )
            )
    return Setup(workspace, first, memory, logs), trials


@step
def write_split(setup: Setup, prepared: Prepared, trials: list[Trial]) -> None:
    settings = setup.settings
    Eligibility.read(settings.model)
    check_memory(prepared.dataset, (model_class(settings.run.model), settings.model), evaluated=True)
    split(prepared.dataset, prepared.events, split_for(settings, prepared)).save(trials[0].dataset)


def started(setup: Setup, trials: list[Trial]) -> AbstractContextManager[Sequence[Callable[[], Ending]]]:
    """For each trial, a function that sees it to its end. On Ray they are all under way at once."""
    drop_history()
    if not setup.settings.run.ray_address:
        return nullcontext([partial(trial_process.run_trial, trial.write()) for trial in trials])
    from .remote.cluster import RayNodes
    from .remote.trials import spread

    ray_nodes = RayNodes.alive(setup.settings.model.device)
    own = self_contained(setup.settings.model).model_dump(include=set(FILTERS)) | {"device": ray_nodes.device}
    return spread(
        [trial.model_copy(update={"settings": trial.settings | own}).write() for trial in trials], ray_nodes
    )


@step
def run_trial(
    workspace: Workspace, parent: str, trial: Trial, finish: Callable[[], Ending]
) -> dict[str, Any]:
    """A leaderboard entry."""
    say(f"Training {trial.label}.")
    tracker = Tracker(workspace)
    entry: dict[str, Any] = {"label": trial.label, "model": trial.model, "settings": trial.varied}
    with tracker.run(trial.label, parent) as run_id:
        tracker.log_settings(run_id, trial.settings | {"model": trial.model})
        entry |= {"run_id": run_id, **finish()}
        if entry["error"] is None:
            result = json.loads((trial.folder / RESULT).read_text("utf-8"))
            tracker.log_metrics(run_id, *result.pop("epochs"))
            costs = {"fit_seconds": result["seconds"], "peak_mb": result["peak_mb"]}
            tracker.log_metrics(run_id, costs | {f"validation_{trial.measure}": result["validation"]})
            log_scores(tracker, run_id, {"model": result["metrics"], **result["baselines"]})
            return entry | result
    tracker.client.set_terminated(run_id, "FAILED")
    say(f"{trial.label} failed: {entry['error']}")
    return entry


@step
def register_best(
    workspace: Workspace, run_id: str, trials: list[Trial], entries: list[dict[str, Any]]
) -> dict[str, Any]:
    """Register the best on validation as `winner`. The champion stays: `promote` changes that."""
    finished = [(trial, entry) for trial, entry in zip(trials, entries, strict=True) if not entry["error"]]
    if not finished:
        raise SettingsError(f"Every trial failed; the first with: {entries[0]['error']}")
    trial, best = max(finished, key=lambda pair: pair[1]["validation"])
    tracker, version = Tracker(workspace), register_package(workspace, run_id, trial.folder / "model")
    Registry(tracker).point(WINNER, version)
    tracker.log_settings(run_id, {"winner": trial.label, "fingerprint": workspace.store.fingerprint()})
    folder = workspace.scratch / LEADERBOARD_ARTIFACTS
    write_artifact(
        folder, "leaderboard", {"entries": entries, "winner": trial.label, "flow_run_id": flow_run.id}
    )
    tracker.client.log_artifacts(run_id, str(folder), LEADERBOARD_ARTIFACTS)
    [page] = store_reports(tracker.client, run_id, workspace.reports / run_id)
    return {
        "run_id": run_id,
        "winner": trial.label,
        "model": trial.model,
        "version": version,
        "name": tracker.name,
        "report": str(page),
        "metrics": best["metrics"],
        "baselines": best["baselines"],
        "trials": [
            {name: value for name, value in entry.items() if name not in ("evaluation", "baselines")}
            for entry in entries
        ],
    }

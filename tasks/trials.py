"""The steps of `compare`."""

import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from ..pipelines.artifacts import write_artifact
from ..pipelines.clock import Clock
from ..pipelines.errors import SettingsError
from ..pipelines.evaluation.trial import MEASURES, RESULT, Trial
from ..pipelines.models import MODELS, model_class
from ..pipelines.recommending import load
from ..pipelines.recommending.reuse import CONDITIONS
from ..pipelines.settings import refuse_unknown
from ..storage.registry import WINNER
from ..storage.reports import LEADERBOARD_ARTIFACTS, render_reports
from .job import Job
from .models import logged
from .publishing import register_package
from .settings import self_contained
from .step import say, step
from .trial_process import Ending, run_trial

SAME_FOR_ALL = CONDITIONS | {"validation", "horizon"}
MOST_TRIALS = 500


def plan_trials(
    job: Job, models: Sequence[str] | None, grid: Mapping[str, Sequence[Any]] | None, by: str | None
) -> list[Trial]:
    """Without `models`: the run's own model for a grid, and otherwise all. Each takes the settings that it has."""
    grid = grid or {}
    models = list(dict.fromkeys(models or ([job.plan.run.model] if grid else MODELS)))
    job.plan.refuse_unknown(models)
    fields = {model: model_class(model).settings_type.model_fields for model in models}
    refuse_unknown("grid setting", grid, {name for own in fields.values() for name in own} - SAME_FOR_ALL)
    if not 0 < len(models) * math.prod(map(len, grid.values())) <= MOST_TRIALS:
        raise SettingsError(
            f"A comparison has 1 to {MOST_TRIALS} trials. Give each grid setting a few values."
        )
    job.model = models[0]
    job.settings = job.plan.model_settings(models[0])  # its split and conditions are everyone's
    if not job.settings.validation:
        raise SettingsError("The winner is chosen on validation events. Set validation above 0.")
    ahead = job.settings.horizon is None or Clock().duration(job.settings.horizon) > 0
    measures = MEASURES if ahead else MEASURES[1:]
    refuse_unknown("measure", [measure := by or measures[0]], measures)
    trials: list[Trial] = []
    for model in models:
        varied = [name for name in grid if name in fields[model]]
        for values in itertools.product(*(grid[name] for name in varied)):
            changes = dict(zip(varied, values, strict=True))
            settings = job.plan.model_settings(model, **changes).model_dump(mode="json")
            folder = job.workspace.scratch / f"trial-{len(trials)}"
            trials.append(
                Trial(
                    model=model,
                    varied=changes,
                    settings=settings,
                    measure=measure,
                    sample=job.plan.run.sample,
                    dataset=job.dataset,
                    folder=folder,
                )
            )
    return trials


def started(job: Job, trials: list[Trial]) -> AbstractContextManager[Sequence[Callable[[], Ending]]]:
    """For each trial, a function that sees it to its end. On Ray they are all under way at once."""
    if not job.on_ray:
        return nullcontext([partial(run_trial, trial.write()) for trial in trials])
    from .remote.trials import spread

    lists = self_contained(job.settings).model_dump(include={"allow", "block"})
    return spread([trial.model_copy(update={"settings": trial.settings | lists}).write() for trial in trials])


@step
def attempt(job: Job, parent: str, trial: Trial, finish: Callable[[], Ending]) -> dict[str, Any]:
    """A leaderboard entry."""
    say(f"Training {trial.label}.")
    entry: dict[str, Any] = {"label": trial.label, "model": trial.model, "settings": trial.varied}
    with job.tracker.run(trial.label, parent) as run_id:
        job.tracker.log_settings(run_id, trial.settings | {"model": trial.model})
        entry |= {"run_id": run_id, **finish()}
        if entry["error"] is None:
            result = json.loads((trial.folder / RESULT).read_text("utf-8"))
            job.tracker.log_metrics(run_id, *result.pop("epochs"))
            costs = {"fit_seconds": result["seconds"], "peak_mb": result["peak_mb"]}
            job.tracker.log_metrics(run_id, costs | {f"validation_{trial.measure}": result["validation"]})
            logged(job, run_id, {"model": result["metrics"], **result["baselines"]})
            return entry | result
    job.tracker.client.set_terminated(run_id, "FAILED")
    say(f"{trial.label} failed: {entry['error']}")
    return entry


@step
def register_best(
    job: Job, run_id: str, trials: list[Trial], entries: list[dict[str, Any]]
) -> dict[str, Any]:
    """Register the best on validation as `winner`. The champion stays: `promote` changes that."""
    finished = [(trial, entry) for trial, entry in zip(trials, entries, strict=True) if not entry["error"]]
    if not finished:
        raise SettingsError(f"Every trial failed; the first with: {entries[0]['error']}")
    trial, best = max(finished, key=lambda pair: pair[1]["validation"])
    version = register_package(job, run_id, load(trial.folder / "model"), None)
    job.registry.point(WINNER, version)
    job.tracker.log_settings(
        run_id, {"winner": trial.label, "fingerprint": job.workspace.store.fingerprint()}
    )
    folder = job.workspace.scratch / LEADERBOARD_ARTIFACTS
    write_artifact(folder, "leaderboard", {"entries": entries, "winner": trial.label})
    job.tracker.client.log_artifacts(run_id, str(folder), LEADERBOARD_ARTIFACTS)
    [page] = render_reports(job.tracker.client, run_id, job.workspace.reports / run_id)
    job.tracker.client.log_artifact(run_id, str(page))
    return {
        "run_id": run_id,
        "winner": trial.label,
        "model": trial.model,
        "version": version,
        "name": job.tracker.name,
        "report": str(page),
        "metrics": best["metrics"],
        "baselines": best["baselines"],
        "trials": [
            {name: value for name, value in entry.items() if name not in ("evaluation", "baselines")}
            for entry in entries
        ],
    }

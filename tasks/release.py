"""The end of a run: register, report and publish."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from prefect.runtime import flow_run

from ..pipelines.artifacts import require_artifact, write_artifacts
from ..pipelines.evaluation.gate import Comparison
from ..pipelines.evaluation.list_scores import METRIC
from ..pipelines.ingest import redact
from ..pipelines.recommending.saved import describe
from ..pipelines.reports import profile_log
from ..pipelines.reports.verdict import MODEL, verdict
from ..storage.entries import CHAMPION, Entry, MetricsByScorer, now
from ..storage.events import IngestResult
from ..storage.registry import Registry
from ..storage.releases import Release
from ..storage.reports import REPORT_ARTIFACTS, store_reports
from ..storage.tracking import tracking_place
from .night import Night, log_scores
from .planning import trial_key
from .prepared import drop_history
from .publishing import clock_at, package_path, publish_release, register_package
from .scoring import Scores
from .settings import AllSettings
from .step import say, step
from .training import Backtest
from .watching import Clusters
from .wording import spelled

CHALLENGER = "challenger"


@dataclass(frozen=True)
class Choice:
    """Which recipe is served, and what speaks for it."""

    settings: AllSettings
    scores: Scores | None
    candidate: Backtest | None = None  # tonight's backtest of the recipe that was asked for
    comparison: Comparison | None = None

    @property
    def challenger(self) -> Backtest | None:
        """The candidate, if the gate did not pass it."""
        return self.candidate if self.comparison and self.comparison.outcome != "passed" else None

    @property
    def reported(self) -> Scores | None:
        return self.candidate.scores if self.candidate else self.scores


@step
def register(
    night: Night,
    choice: Choice,
    served: Path,
    clusters: Clusters,
    monitoring: dict[str, float],
    stored: IngestResult,
) -> Entry:
    """What is served gets a version each night, for its fresh state. So does a candidate that was not passed."""
    workspace, previous, registry = night.workspace, night.setup.previous, Registry(night.tracker)
    trained, challenger = night.plan.action != "refresh", None
    weights_of = previous.latest.weights_of if previous and not trained and registry.holds(previous) else None
    if (lost := choice.challenger) and lost.saved_model:
        challenger = register_package(
            workspace,
            night.run_id,
            lost.saved_model,
            clusters.folder,
            lost.scores.folder,
            artifact=CHALLENGER,
        )
    scores = choice.scores.folder if choice.scores else None
    champion = register_package(workspace, night.run_id, served, clusters.folder, scores, weights_of)
    measured: MetricsByScorer = {"clusters": clusters.metrics, "monitor": monitoring}
    if (reported := choice.reported) and reported.scored.run_id == night.run_id:
        measured = reported.scored.scores | measured
    if choice.challenger and choice.scores:
        measured[CHAMPION] = choice.scores.scored.scores[MODEL]
    return Entry(
        run_id=night.run_id,
        version=challenger or champion,
        as_of=night.prepared.dataset.schema.trained_until,
        action="run",
        model=night.plan.settings.run.model,
        trained=trained,
        promoted=trained and not challenger,
        champion=champion,
        champion_model=choice.settings.run.model,
        weights_of=weights_of or champion,
        pinned=bool(previous and previous.latest.pinned),
        reason=_reason(night, choice),
        events=stored.events,
        nodes=stored.nodes,
        added=stored.added,
        flow_run_id=flow_run.id,
        scores={scorer: metrics for scorer, metrics in measured.items() if metrics},
    )


@step
def report(night: Night, choice: Choice, served: Path, entry: Entry) -> None:
    store, tracker, candidate = night.workspace.store, night.tracker, choice.candidate
    training = describe(served).training if not choice.challenger else choice.challenger.training
    tracker.log_settings(night.run_id, _logged_settings(night))
    log_scores(tracker, night.run_id, entry.scores)
    if entry.trained:
        tracker.log_metrics(night.run_id, *map(asdict, training.epochs if candidate else training.refit))
    if choice.reported:
        shutil.copytree(choice.reported.folder, night.artifacts, dirs_exist_ok=True)
    run = {
        "model": entry.model,
        "settings": _reported_settings(night),
        "run_id": entry.run_id,
        "version": entry.version,
        "created": now().isoformat(timespec="seconds"),
        "fingerprint": store.fingerprint(),
        "added": entry.added,
        "logs": list(store.without_forgotten(map(redact, night.setup.logs)).values()),
    }
    write_artifacts(
        night.artifacts,
        run=run,
        gate=_gate_artifact(night, choice.comparison, entry),
        training=asdict(training) if entry.trained else None,
        profile=profile_log(night.prepared.events, candidate.stops if candidate else None),
        ingests=store.history(),
    )
    tracker.client.log_artifacts(entry.run_id, str(night.artifacts), REPORT_ARTIFACTS)
    store_reports(tracker.client, entry.run_id, night.workspace.reports / entry.run_id)


@step
def publish(night: Night, choice: Choice, entry: Entry) -> None:
    previous, champion, settings = night.setup.previous, night.setup.champion, choice.settings
    if previous and previous.latest.run_id == entry.run_id:  # an earlier try got as far as the link
        return
    clock, challenger, next_trials = clock_at(entry, night.workspace.store), None, {}
    if previous:
        clock = clock if entry.trained else previous.training_clock
        challenger = None if choice.candidate else previous.challenger
        next_trials = {pair: time for pair, time in previous.next_trials.items() if time > entry.as_of}
    if choice.challenger and champion:
        schema, challenger = night.prepared.dataset.schema, entry.version
        horizon = settings.model.horizon_ticks(schema) or schema.default_horizon
        next_trials[trial_key(night.plan.settings, champion)] = entry.as_of + horizon
    release = Release(
        registry=tracking_place(),
        name=night.tracker.name,
        inputs=night.plan.inputs,
        top_k=settings.run.top_k,
        memory=night.setup.memory_of(settings),
        training_clock=clock,
        challenger=challenger,
        next_trials=next_trials,
        scored=choice.reported.scored if choice.reported else None,
        entries=[*(previous.entries if previous else []), entry],
    )
    drop_history()
    publish_release(night.workspace, release, package_path(night.workspace), settings.machine)
    shutil.rmtree(night.workspace.checkpoints, ignore_errors=True)
    say(entry.reason)


def _reason(night: Night, choice: Choice) -> str:
    if choice.challenger:
        return f"Not promoted: {choice.comparison}. The champion's recipe is trained again on all events."
    if choice.comparison:
        return f"Promoted: {choice.comparison}."
    if not choice.candidate:
        return night.plan.reason
    standing = verdict(require_artifact(choice.candidate.scores.folder, "evaluation")["next_event"], "event")
    return f"{night.plan.reason} {standing.heading}: {standing.evidence}"


def _gate_artifact(night: Night, compared: Comparison | None, entry: Entry) -> dict[str, Any]:
    gate = entry.model_dump(include={"promoted", "trained", "reason", "weights_of"}) | {
        "changes": night.setup.changes
    }
    if (previous := night.setup.previous) and compared and compared.interval:
        gate |= {"champion_version": previous.latest.champion, "metric": METRIC, "rows": compared.lists}
        gate |= {name: getattr(compared, name) for name in ("candidate", "champion", "interval", "margin")}
    return gate


def _reported_settings(night: Night) -> dict[str, Any]:
    settings = night.plan.settings.model.model_dump(mode="json")
    return settings | {"lists": spelled("lists", settings["lists"])}


def _logged_settings(night: Night) -> dict[str, Any]:
    store, chosen = night.workspace.store, night.plan.settings
    parts = [store.mapping(), chosen.run, chosen.clusters]
    settings = {name: value for part in parts if part for name, value in part.model_dump(mode="json").items()}
    facts = {"fingerprint": store.fingerprint(), "night": night.plan.action}
    settings |= _reported_settings(night)
    return {name: value for name, value in settings.items() if value is not None} | facts

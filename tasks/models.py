"""Train, evaluate, cluster and monitor, logging each to the MLflow run."""

import sys
from dataclasses import asdict
from typing import Any

import pyarrow.parquet as pq

from ..pipelines.clustering import can_reuse, cluster_prepared
from ..pipelines.evaluation.evaluate import evaluate_from
from ..pipelines.evaluation.gate import judged_horizon
from ..pipelines.evaluation.monitoring import drift, live_scores
from ..pipelines.graph import Dataset
from ..pipelines.ingest import redact, select
from ..pipelines.recommending import Eligibility, Policy, Recommender, fit_prepared, load
from ..pipelines.recommending.reuse import can_start_from
from ..pipelines.reports import write_artifacts
from ..pipelines.training.checkpoint import Weights
from ..storage.pyfunc import Package
from ..storage.reports import CLUSTER_ARTIFACTS
from ..storage.tables import table_path
from .data import digest
from .job import Job
from .settings import self_contained
from .step import say, step

Scores = dict[str, dict[str, float]]  # by scorer, then by metric


@step
def train(job: Job, run_id: str) -> None:
    """A run that was cut short goes on from its last epoch, if data and settings are still the same."""
    name, dataset = job.plan.run.model, Dataset.load(job.dataset)
    weights = _warm_start(job, dataset)
    checkpoint = job.workspace.checkpoints / f"{digest(job)}.safetensors"
    for stale in set(job.workspace.checkpoints.glob("*")) - {checkpoint}:
        stale.unlink()
    start = " from the champion's weights" if weights else ""
    start = " from its last finished epoch" if checkpoint.exists() else start
    say(f"Training {name} on {dataset.train_stop:,} events{start}.")
    if job.on_ray and job.settings.data_parallel:
        from .remote.training import Fit, fit_together

        fit_together(
            Fit(name, self_contained(job.settings), job.dataset, checkpoint, weights, job.candidate), say
        )
        recommender = load_candidate(job)
    else:
        recommender = fit_prepared(
            dataset,
            name,
            job.settings,
            progress=sys.stderr.isatty(),
            checkpoint=checkpoint,
            start_from=weights,
        )
        recommender.save(job.candidate)
    job.tracker.log_settings(run_id, run_settings(job) | {"warm_started": bool(weights)})
    job.tracker.log_metrics(run_id, *map(asdict, recommender.training.epochs))
    write_artifacts(job.artifacts, training=asdict(recommender.training))


@step
def evaluate(job: Job, run_id: str) -> Scores:
    candidate, stop = load_candidate(job), Dataset.test_start(job.dataset)
    say(f"Evaluating on the last {len(candidate.model.history) - stop:,} events.")
    evaluation = evaluate_from(candidate.model, candidate.eligibility, stop, job.plan.run.sample)
    write_artifacts(job.artifacts, evaluation=evaluation.summary())
    return logged(job, run_id, {"model": evaluation.metrics, **evaluation.baselines})


@step
def cluster(job: Job, run_id: str) -> Scores:
    if not job.plan.run.clustering:
        return {}
    say("Clustering.")
    store = job.workspace.store
    clustering = cluster_prepared(
        Dataset.load(job.dataset),
        job.plan.clusters,
        node_table=store.node_table(),
        read_events=lambda: select(store.read(), job.settings.where, job.settings.goal),
        seed=job.settings.seed,
        device=job.settings.device,
        fitted=load_candidate(job) if can_reuse(job.plan.run.model, job.plan.clusters) else None,
        previous=Package(job.previous.package).clustering if job.previous else None,
        progress=sys.stderr.isatty(),
    )
    clustering.save(job.clusters)
    job.tracker.client.log_artifacts(run_id, str(job.clusters), CLUSTER_ARTIFACTS)
    return logged(job, run_id, {"clusters": clustering.metrics})


@step
def monitor(job: Job, run_id: str, churn: float | None) -> Scores:
    """The last published lists against what has happened since."""
    if job.previous is None:
        return {}
    dataset, as_of = Dataset.load(job.dataset), job.previous.latest.as_of
    policy = Policy(Eligibility.read(job.settings), dataset.history, dataset.schema.undirected)
    published = pq.ParquetFile(table_path(job.previous.folder, "recommendations")).read(
        ["source", "rank", "target"]
    )
    measures = live_scores(published, as_of, judged_horizon(job.settings, dataset.schema), policy)
    measures |= drift(dataset.history, as_of) | ({} if churn is None else {"cluster_churn": churn})
    write_artifacts(job.artifacts, monitoring=measures)
    return logged(job, run_id, {"monitor": measures})


def load_candidate(job: Job) -> Recommender:
    return load(job.candidate, job.settings.device)


def run_settings(job: Job) -> dict[str, Any]:
    store = job.workspace.store
    parts = [store.mapping(), job.plan.run, job.plan.clusters, job.settings]
    settings = {name: value for part in parts if part for name, value in part.model_dump(mode="json").items()}
    return {
        name: redact(value) if isinstance(value, str) else value
        for name, value in settings.items()
        if value is not None
    } | {"fingerprint": store.fingerprint()}


def logged(job: Job, run_id: str, scores: Scores) -> Scores:
    """The model's metrics go to MLflow by their own names, and the others as `scorer/metric`."""
    named = {
        metric if scorer == "model" else f"{scorer}/{metric}": value
        for scorer, values in scores.items()
        for metric, value in values.items()
    }
    job.tracker.log_metrics(run_id, named)
    return scores


def _warm_start(job: Job, dataset: Dataset) -> Weights | None:
    if (
        not job.plan.run.warm_start
        or not job.previous
        or job.previous.latest.champion_model != job.plan.run.model
    ):
        return None
    champion = Package(job.previous.package).recommender
    return (
        champion.model.state_dict()
        if can_start_from(champion, job.plan.run.model, job.settings, dataset)
        else None
    )

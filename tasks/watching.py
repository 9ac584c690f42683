"""What a night observes beside the model's scores: the clusters, and how the last release has fared."""

import sys
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from ..pipelines.artifacts import write_artifacts
from ..pipelines.clustering import can_reuse, cluster_prepared
from ..pipelines.evaluation.monitoring import drift, live_forecasts, live_scores
from ..pipelines.recommending import Eligibility, Policy, load
from ..pipelines.recommending.saved import describe
from ..storage.pyfunc import Package
from ..storage.reports import CLUSTER_ARTIFACTS
from ..storage.tables import table_path
from .night import Night
from .step import say, step


@dataclass(frozen=True)
class Clusters:
    folder: Path | None
    metrics: dict[str, float]


@step
def cluster(night: Night, served: Path) -> Clusters:
    settings, prepared, previous = night.plan.settings, night.prepared, night.setup.previous
    if not settings.run.clustering:
        return Clusters(None, {})
    say("Clustering.")
    saved, device = describe(served), settings.model.device
    clustering = cluster_prepared(
        prepared.dataset,
        settings.clusters,
        node_table=prepared.events.blank.nodes,
        read_events=prepared.events.read_whole,
        seed=saved.settings.seed,
        device=device,
        fitted=load(served, device) if can_reuse(saved.name, settings.clusters) else None,
        previous=Package(previous.package).clustering if previous else None,
        progress=sys.stderr.isatty(),
    )
    clustering.save(folder := night.workspace.scratch / "clusters")
    night.tracker.client.log_artifacts(night.run_id, str(folder), CLUSTER_ARTIFACTS)
    return Clusters(folder, clustering.metrics)


@step
def monitor(night: Night, clusters: Clusters) -> dict[str, float]:
    """The last published lists and forecasts against what has happened since."""
    if (previous := night.setup.previous) is None:
        return {}
    dataset, rules, as_of = night.prepared.dataset, night.plan.settings.model, previous.latest.as_of
    policy = Policy(Eligibility.read(rules), dataset.history, dataset.schema.undirected)
    published = pq.ParquetFile(table_path(previous.folder, "recommendations")).read(
        ["source", "rank", "target"]
    )
    horizon = rules.horizon_ticks(dataset.schema) or dataset.schema.default_horizon
    measures = live_scores(published, as_of, horizon, policy) | drift(dataset.history, as_of)
    forecasts, champion = table_path(previous.folder, "forecasts"), night.setup.champion
    if forecasts.exists() and champion and champion.settings.selection == rules.selection:
        published = pq.ParquetFile(forecasts).read()
        measures |= live_forecasts(published, as_of, champion.horizon, dataset.history, policy.undirected)
    if "churn" in clusters.metrics:
        measures["cluster_churn"] = clusters.metrics["churn"]
    write_artifacts(night.artifacts, monitoring=measures)
    return measures

"""What a night observes beside the model's scores: the clusters, and how the last release has fared."""

import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.parquet as pq

from ..pipelines.artifacts import write_artifacts
from ..pipelines.clustering import Clustering, can_reuse, cluster_prepared
from ..pipelines.clustering.input import named, row_numbers
from ..pipelines.clustering.result import EXTENDED_TABLES
from ..pipelines.evaluation.monitoring import drift, live_forecasts, live_scores
from ..pipelines.graph import Dataset
from ..pipelines.recommending import Eligibility, Policy, load
from ..pipelines.recommending.saved import describe
from ..storage.pyfunc import Package
from ..storage.reports import CLUSTER_ARTIFACTS
from ..storage.tables import table_path
from .night import Night
from .planning import RETRAIN_SHARE, labels_digest
from .settings import digest_of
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
    earlier = Package(previous.package).clustering if previous else None
    inputs, folder = _cluster_inputs(night), night.workspace.scratch / "clusters"
    if (
        previous
        and earlier
        and night.plan.action == "refresh"
        and _still_holds(earlier, inputs, prepared.dataset)
    ):
        clustering = earlier.extended(prepared.dataset.history)
        clustering = replace(clustering, metrics=clustering.metrics | {"churn": 0.0})
        shutil.copytree(previous.saved_clustering, folder, dirs_exist_ok=True)
        clustering.save(folder, EXTENDED_TABLES)
    else:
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
            previous=earlier,
            progress=sys.stderr.isatty(),
        )
        clustering = replace(clustering, report=clustering.report | {"inputs": inputs})
        clustering.save(folder)
    night.tracker.upload(night.run_id, folder, CLUSTER_ARTIFACTS)
    return Clusters(folder, clustering.metrics)


def _cluster_inputs(night: Night) -> str:
    """A digest of what shapes the clusters, apart from the log's and the node table's rows."""
    settings, events = night.plan.settings, night.prepared.events.blank
    columns = events.graph, events.feature_names, events.nodes and events.nodes.column_names
    return digest_of(
        settings.clusters.model_dump(mode="json"), labels_digest(settings), settings.model.selection, columns
    )


def _still_holds(clustering: Clustering, inputs: str, dataset: Dataset) -> bool:
    """Clusters last as long as weights do by default, even if those are pinned, unless a node has left the log."""
    history, schema, report = dataset.history, dataset.schema, clustering.report
    return (
        report.get("inputs") == inputs
        and 0 <= len(history) / report["events"] - 1 < RETRAIN_SHARE
        and schema.trained_until - schema.clock.ticks(report["last"]) < schema.default_horizon
        and bool((row_numbers(clustering.partners, named(history, history.known(len(history)))) >= 0).all())
    )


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

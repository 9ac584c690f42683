"""Quality across runs, and the champion's history."""

from collections import defaultdict
from typing import Any

from duckdb import DuckDBPyConnection

from ..pipelines.reports import charts
from ..pipelines.reports.charts import Figure
from ..pipelines.reports.verdict import MODEL
from ..pipelines.reports.wording import label
from .rows import Row, rows

RECENT_RUNS, LISTED_RUNS = 400, 30
MONITOR = "monitor"
LIVE = ("live_ndcg_at_10", "live_recall_at_10")
CHANGE = ("target_drift", "new_source_share", "cluster_churn")

ScoreSeries = dict[tuple[str, str], dict[int, float]]  # by scorer and metric, then by the run's version


def overview(db: DuckDBPyConnection) -> dict[str, Any]:
    entries = rows(db, "FROM runs ORDER BY published_at DESC LIMIT $most", most=RECENT_RUNS)
    for entry in entries:  # tables from before there were refreshes lack the column
        entry["trained"] = entry["action"] == "run" if entry["trained"] is None else entry["trained"]
    scores = _scores(db, [entry["version"] for entry in entries if entry["action"] == "run"])
    figures = {
        "mrr": _against_baselines(scores, "mrr"),
        "ndcg": _against_baselines(scores, "ndcg_at_10"),
        "live": _figure({label(metric): scores[MONITOR, metric] for metric in LIVE}),
        "change": _figure({label(metric): scores[MONITOR, metric] for metric in CHANGE}),
    }
    return {
        "entries": entries[:LISTED_RUNS],
        "reigns": _reigns(db),
        "mrr": scores[MODEL, "mrr"],
        "ndcg": scores[MODEL, "ndcg_at_10"],
        "figures": figures,
    }


def _scores(db: DuckDBPyConnection, versions: list[int]) -> ScoreSeries:
    scores: ScoreSeries = defaultdict(dict)
    query = "FROM metrics WHERE list_contains($versions::BIGINT[], version)"  # in the order published
    for row in rows(db, query, versions=versions):
        scores[row["scorer"], row["metric"]][row["version"]] = row["value"]
    return scores


def _reigns(db: DuckDBPyConnection) -> list[Row]:
    """The publications that changed which weights are served, or pinned or released them; the latest first."""
    return rows(
        db,
        """FROM runs
           QUALIFY (weights_of, pinned) IS DISTINCT FROM lag((weights_of, pinned)) OVER (ORDER BY published_at)
           ORDER BY published_at DESC LIMIT $most""",
        most=LISTED_RUNS,
    )


def _against_baselines(scores: ScoreSeries, metric: str) -> Figure | None:
    scorers = sorted((scorer for scorer, own in scores if own == metric), key=lambda scorer: scorer != MODEL)
    return _figure({label(scorer): scores[scorer, metric] for scorer in scorers}, label(metric))


def _figure(values: dict[str, dict[int, float]], y_title: str = "") -> Figure | None:
    series = {name: (list(own), list(own.values())) for name, own in values.items() if own}
    if not series:
        return None
    figure = charts.from_zero(charts.lines(series, y_title, "Version registered by the run"))
    figure["layout"]["showlegend"] = True
    return figure

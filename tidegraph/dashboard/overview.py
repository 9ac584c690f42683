"""The store's totals, the served model's quality over time, and the champion's history."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from duckdb import DuckDBPyConnection

from ..pipelines.reports import charts
from ..pipelines.reports.charts import Figure
from ..pipelines.reports.verdict import MODEL
from ..pipelines.reports.wording import label
from ..storage.entries import CHAMPION
from ..storage.workspace import Workspace
from .rows import Row, rows

RECENT_RUNS, LISTED_RUNS = 400, 30
MONITOR, SERVED = "monitor", "served_model"
LIVE = ("live_ndcg_at_10", "live_recall_at_10")
CHANGE = ("target_drift", "new_source_share", "cluster_churn")

ScoreSeries = dict[tuple[str, str], dict[str, float]]  # by scorer and metric, then by run, oldest first


def overview(db: DuckDBPyConnection, workspace: Workspace) -> dict[str, Any]:
    entries = rows(db, "FROM runs ORDER BY published_at DESC LIMIT $most", most=RECENT_RUNS)
    for entry in entries:  # tables from before there were refreshes lack the column
        entry["trained"] = entry["action"] == "run" if entry["trained"] is None else entry["trained"]
    runs = {entry["run_id"]: entry for entry in entries if entry["action"] == "run"}
    scores, store = _scores(db, runs), workspace.store
    on_calendar = all(isinstance(run["as_of"], datetime) for run in runs.values())
    dates = {run_id: run["as_of" if on_calendar else "published_at"] for run_id, run in runs.items()}
    x_title = "The run's newest event" if on_calendar else "Published"
    series = {
        "mrr": _against_baselines(scores, "mrr"),
        "ndcg": _against_baselines(scores, "ndcg_at_10"),
        "live": {metric: scores[MONITOR, metric] for metric in LIVE},
        "change": {metric: scores[MONITOR, metric] for metric in CHANGE},
    }
    newest = store.newest()
    return {
        "events": store.totals().events,
        "newest": None if newest is None else store.clock().written(newest),
        "entries": entries[:LISTED_RUNS],
        "reigns": _reigns(db),
        "mrr": scores[MODEL, "mrr"],
        "ndcg": scores[MODEL, "ndcg_at_10"],
        "figures": {name: _figure(own, dates, x_title) for name, own in series.items()},
    }


def _scores(db: DuckDBPyConnection, runs: dict[str, Row]) -> ScoreSeries:
    """Where a run's candidate lost, `model` is that candidate, and says nothing of what was served."""
    scores: ScoreSeries = defaultdict(dict)
    for row in rows(db, "FROM metrics WHERE list_contains($runs::VARCHAR[], run_id)", runs=list(runs)):
        run, scorer = runs[row["run_id"]], row["scorer"]
        has_lost = run["trained"] and not run["promoted"]
        if scorer != CHAMPION:
            scores[scorer, row["metric"]][row["run_id"]] = row["value"]
        if scorer == (CHAMPION if has_lost else MODEL):
            scores[SERVED, row["metric"]][row["run_id"]] = row["value"]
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


def _against_baselines(scores: ScoreSeries, metric: str) -> dict[str, dict[str, float]]:
    baselines = [scorer for scorer, own in scores if own == metric and scorer not in (MODEL, SERVED)]
    return {scorer: scores[scorer, metric] for scorer in (SERVED, *baselines)}


def _figure(values: dict[str, dict[str, float]], dates: dict[str, datetime], x_title: str) -> Figure | None:
    series = {
        label(name): ([dates[run_id].isoformat() for run_id in own], list(own.values()))
        for name, own in values.items()
        if own
    }
    if not series:
        return None
    figure = charts.from_zero(charts.lines(series, x_title=x_title))
    figure["layout"]["showlegend"] = True
    if (
        len(days := {day for xs, _ in series.values() for day in xs}) == 1
    ):  # else the axis counts milliseconds
        figure["layout"]["xaxis"] |= {"tickvals": list(days), "tickformat": "%Y-%m-%d"}
    return figure

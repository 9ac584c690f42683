"""Forecasts and audiences from one cut-off at 85% of a log, and the last quarter's spend on online-retail.

`python -m benchmarks.forecasts DATA` cuts earlier, which is for choosing settings.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tidegraph
from benchmarks.catalogue_tasks import Task, by_time
from benchmarks.logs import read_log
from benchmarks.measure import print_table
from tidegraph.pipelines.evaluation.forecasts import judge_forecasts
from tidegraph.pipelines.recommending import Policy

PURCHASES = {"where": "Quantity > 0", "value": "Quantity * UnitPrice"}
TASKS = {"online-retail": ("7d", PURCHASES), "mathoverflow": ("7d", {}), "amazon-beauty": ("30d", {})}
QUARTER = "91d"
BESTSELLERS, AUDIENCE = 50, 100
FADES = (7, 30, 90, 365)  # days


def judged(model: tidegraph.Recommender, later: tidegraph.Events) -> dict[str, Any]:
    """The period starts just after the newest event that the model has seen, as a nightly table's does."""
    cut, model = model.newest + 1, model.copy()
    model.observe(later)
    return judge_forecasts(model.model, Policy.of(model.model, model.eligibility), [cut])


def activity_row(name: str, horizon: str, forecasts: dict[str, Any]) -> list[str]:
    def ratio(totals: dict[str, float]) -> str:
        return f"{totals['predicted'] / totals['actual']:.2f}"

    groups = [forecasts["totals"][group]["amounts"] for group in ("all", "recent", "lapsing", "dormant")]
    aucs = (f"{forecasts['auc'][scorer]:.3f}" for scorer in ("model", "faded_count"))
    return [
        name,
        horizon,
        *aucs,
        *(" / ".join(map(ratio, own.values())) for own in groups),
        ratio(forecasts["lists"]),
    ]


def audience_rows(task: Task, model: tidegraph.Recommender) -> list[list[Any]]:
    earlier, later = (
        part.table.select(["source", "target", "time"]).to_pandas().drop_duplicates()
        for part in (task.earlier, task.later)
    )
    bestsellers = earlier["target"].value_counts().index[:BESTSELLERS]
    buyers, bought = (
        later[["source", "target"]].drop_duplicates(),
        earlier[earlier["target"].isin(bestsellers)],
    )
    days = (model.newest - bought["time"]) / task.earlier.clock.duration("1d")

    def caught(weights: pd.Series) -> int:
        scores = weights.groupby([bought["target"], bought["source"]]).sum().sort_values(ascending=False)
        return len(scores.groupby("target").head(AUDIENCE).reset_index().merge(buyers))

    ours = model.audience(bestsellers, AUDIENCE).to_pandas()
    return [
        ["Audiences", len(ours.merge(buyers))],
        ["Audiences, as predicted", round(ours["probability"].sum())],
        ["Bought it most often", caught(days * 0 + 1)],
        *([f"The same, faded over {fade} days", caught(np.exp(-days / fade))] for fade in FADES),
    ]


def spend_rows(data: Path, held_back: int) -> list[list[str]]:
    events = read_log(data, "online-retail", **PURCHASES)
    start = events.table["time"][-1].as_py() - (1 + held_back) * events.clock.duration(QUARTER)
    earlier, later = events.split(events.clock.written(start))
    errors = judged(tidegraph.fit(earlier, horizon=QUARTER), later)["value"]
    return [[name, f"{own['spearman']:.3f}", f"{own['rmse']:,.0f}"] for name, own in errors.items()]


def run(data: Path, held_back: int = 0) -> None:
    rows, audiences = [], []
    for name, (horizon, selection) in TASKS.items():
        events = read_log(data, name, **selection)
        task = by_time(events, held_back, {"horizon": horizon})
        model = task.fit()
        rows.append(activity_row(name, horizon, judged(model, events[len(task.earlier) :])))
        audiences = audiences or audience_rows(task, model)
    print("Ratios are predicted over actual totals: active sources / events / value.\n")
    header = [
        "Log",
        "Horizon",
        "AUC",
        "Best faded count",
        "All",
        "Recent",
        "Lapsing",
        "Dormant",
        "Hits on lists",
    ]
    print_table(header, rows)
    print_table([f"Top {AUDIENCE} for {BESTSELLERS} bestsellers", "Buyers caught"], audiences)
    print_table(["Next quarter's spend", "Spearman", "RMSE"], spend_rows(data, held_back))


if __name__ == "__main__":
    run(Path(sys.argv[1]), held_back=1)

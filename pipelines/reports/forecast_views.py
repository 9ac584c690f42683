"""Figures and tables of the judged forecasts and named lists."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import charts
from .charts import Figure
from .score_views import Judged, Table
from .verdict import MODEL
from .wording import label, percent

AMOUNTS = {"active": "Sources that act", "events": "Events", "value": "Value"}
GROUPS = {"all": "All", "recent": "Active in the last horizon", "lapsing": "Lapsing", "dormant": "Dormant"}


def calibration(bins: Sequence[Mapping[str, float]]) -> Figure:
    predicted = [own["predicted"] for own in bins]
    ends = [0.0, max(predicted, default=1.0)]
    series = {"What happened": (predicted, [own["actual"] for own in bins]), "As predicted": (ends, ends)}
    figure = charts.from_zero(charts.lines(series, "Share that happened", "Predicted probability", ".1~%"))
    figure["data"][1] |= {"mode": "lines", "line": {"color": charts.GREY, "width": 1, "dash": "dot"}}
    figure["layout"]["xaxis"] |= {"tickformat": ".1~%", "hoverformat": ".1%"}
    return figure


def lift(judged: Judged) -> Table:
    rows = [[label(name), judged["auc"][name], *own] for name, own in judged["lift"].items()]
    header = ["", "AUC", *(f"Top {share:.0%}" for share in judged["top_shares"])]
    rows = [[*row[:2], *(f"{times:.1f}×" for times in row[2:])] for row in rows]
    return {"header": header, "rows": rows, "right": range(1, len(header)), "stressed": [0]}


def totals(judged: Judged) -> Table:
    rows = [
        [
            GROUPS[group],
            own["sources"],
            title,
            *(round(sums[name]) for name in ("actual", "predicted")),
            _error(sums["predicted"], sums["actual"]),
            _error(sums["before"], sums["actual"]),
        ]
        for amount, title in AMOUNTS.items()
        for group, own in judged["totals"].items()
        if (sums := own["amounts"].get(amount))
    ]
    header = ["Sources", "Judged", "Total of", "Actual", "Predicted", "Error", "Error of “as last period”"]
    return {"header": header, "rows": rows, "right": [5, 6]}


def value_errors(judged: Judged) -> Table:
    rows = [[label(name), own["spearman"], own["rmse"]] for name, own in judged["value"].items()]
    return {"header": ["", "Spearman", "RMSE"], "rows": rows, "stressed": [0]}


def named_lists(lists: Mapping[str, Judged | None]) -> Table:
    rows: list[list[Any]] = []
    for name, judged in lists.items():
        if judged is None:
            rows.append([name, 0, None, None, None])
            continue
        scores = {scorer: own[judged["headline"]] for scorer, own in judged["metrics"].items()}
        best = max(sorted(scores.keys() - {MODEL}), key=scores.__getitem__)
        rows.append([name, judged["rows"], scores[MODEL], scores[best], label(best)])
    return {
        "header": ["List", "Lists judged", "Model's NDCG@10", "Best baseline's", "That baseline"],
        "rows": rows,
    }


def _error(guess: float, actual: float) -> str | None:
    if not actual:
        return None
    return ("+" if guess > actual else "−" if guess < actual else "") + percent(
        abs((guess - actual) / actual)
    )

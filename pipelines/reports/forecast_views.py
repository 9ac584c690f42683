"""Figures and tables of the judged forecasts and named lists."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import charts
from .charts import Figure
from .score_views import Judged, Table
from .verdict import MODEL, verdict
from .wording import label, percent, signed

AMOUNTS = {"active": "Active sources", "events": "Events", "value": "Value"}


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
    """For each amount, a stressed row for all sources, and then a row for each group of them."""
    rows = [
        [
            title if group == "all" else label(group),
            own["sources"],
            *(round(sums[name]) for name in ("actual", "predicted")),
            _error(sums["predicted"], sums["actual"]),
            _error(sums["before"], sums["actual"]) if sums["before"] else None,
        ]
        for amount, title in AMOUNTS.items()
        for group, own in judged["totals"].items()
        if (sums := own["amounts"].get(amount))
    ]
    return {
        "header": ["", "Forecasts", "Actual", "Predicted", "Error", "Error of “as last period”"],
        "rows": rows,
        "right": [4, 5],
        "stressed": range(0, len(rows), len(judged["totals"])),
    }


def value_errors(judged: Judged) -> Table:
    rows = [[label(name), own["spearman"], own["rmse"]] for name, own in judged["value"].items()]
    return {"header": ["", "Spearman", "RMSE"], "rows": rows, "stressed": [0]}


def named_lists(lists: Mapping[str, Judged | None]) -> Table:
    rows: list[list[Any]] = []
    for name, judged in lists.items():
        if judged is None:
            rows.append([name, "Not judged: no event passed its filter", 0, None, None, None, None])
            continue
        rule, interval = judged["lead"]["over"], " to ".join(map(signed, judged["lead"]["interval"]))
        scores = (judged["metrics"][scorer][judged["headline"]] for scorer in (MODEL, rule))
        rows.append([name, verdict(judged, "list").heading, judged["rows"], *scores, label(rule), interval])
    header = ["List", "Verdict", "Lists judged", "Model", "Best baseline", "That baseline"]
    return {"header": [*header, "95% interval of the difference"], "rows": rows, "right": [6]}


def _error(guess: float, actual: float) -> str | None:
    if not actual:
        return None
    return ("+" if guess > actual else "−" if guess < actual else "") + percent(
        abs((guess - actual) / actual)
    )

"""Figures and tables of an evaluation summary and of training. `judged` is the summary of one protocol."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import charts
from .charts import Figure
from .verdict import MODEL
from .wording import label, signed

Judged = Mapping[str, Any]
Table = dict[str, Any]  # the arguments of the `table` macro
GROUPS = ("repeated_pairs", "new_pairs", "new_sources")
MOST_SIGNALS = 12


def standings(judged: Judged) -> Figure:
    return charts.estimates(ranked(estimates_of(judged)), label(judged["headline"]), [label(MODEL)])


def estimates_of(judged: Judged) -> dict[str, tuple[float, float, float]]:
    """The headline score and the ends of its interval, by the scorer's label."""
    return {
        label(name): (judged["metrics"][name][judged["headline"]], low, high)
        for name, (low, high) in judged["intervals"].items()
    }


def ranked(estimates: Mapping[str, tuple[float, float, float]]) -> dict[str, tuple[float, float, float]]:
    return dict(sorted(estimates.items(), key=lambda item: -item[1][0]))


def over_time(judged: Judged) -> Figure:
    metric, periods = judged["headline"], judged["over_time"]
    times = [period["time"] for period in periods]
    series = {
        label(name): (times, [period["metrics"][name][metric] for period in periods])
        for name in judged["metrics"]
    }
    return charts.from_zero(charts.lines(series, label(metric)))


def scores(by_scorer: Mapping[str, Mapping[str, float]], metrics: Sequence[str]) -> Table:
    return _comparison(
        [label(metric) for metric in metrics],
        {name: [own.get(metric) for metric in metrics] for name, own in by_scorer.items()},
    )


def breakdown(judged: Judged) -> Table:
    """The headline score in each group, under a row that says how large the groups are."""
    groups, metric = [judged["groups"].get(name) for name in GROUPS], judged["headline"]
    by_scorer = {
        name: [group and group["metrics"][name][metric] for group in groups] for name in judged["metrics"]
    }
    table = _comparison([label(name) for name in GROUPS], by_scorer)
    table["rows"].append(["Judged", *(group["rows"] if group else 0 for group in groups)])
    return table


def embedding_gains(gains: Mapping[str, Mapping[str, Any]]) -> Table:
    rows = [
        [
            label(metric),
            own["with"],
            own["without"],
            " to ".join(map(signed, own["interval"])),
            "They add"
            if own["interval"][0] > 0
            else "They harm"
            if own["interval"][1] < 0
            else "No clear gain",
        ]
        for metric, own in gains.items()
    ]
    return {
        "header": ["", "With", "Without", "95% interval of the difference", "Verdict"],
        "rows": rows,
        "right": [3],
    }


def signals(shares: Sequence[Mapping[str, Any]]) -> Figure:
    strongest = sorted(shares, key=lambda signal: -signal["share"])[:MOST_SIGNALS]
    return charts.bars({signal["signal"]: signal["share"] for signal in strongest}, x_format=".1~%")


def curve(training: Mapping[str, Any], field: str, title: str) -> Figure:
    epochs = training["epochs"]
    points = [epoch["epoch"] for epoch in epochs], [epoch[field] for epoch in epochs]
    return charts.mark(charts.lines({title: points}, title, "Epoch", ",.4~f"), training["best_epoch"], "kept")


def _comparison(columns: list[str], by_scorer: Mapping[str, list[float | None]]) -> Table:
    """A row a scorer, with the highest of each column in bold."""
    highest = [max(value or 0 for value in column) for column in zip(*by_scorer.values(), strict=True)]
    best = [
        (row, column + 1)
        for row, values in enumerate(by_scorer.values())
        for column, value in enumerate(values)
        if value and value == highest[column]
    ]
    rows = [[label(name), *values] for name, values in by_scorer.items()]
    return {"header": ["", *columns], "rows": rows, "best": best, "stressed": [list(by_scorer).index(MODEL)]}

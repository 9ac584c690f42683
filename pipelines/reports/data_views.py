"""Figures and tables of a log's profile and of its ingests."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from . import charts
from .charts import Figure
from .wording import moment

Ingests = Sequence[Mapping[str, Any]]  # oldest first
RECENT_INGESTS = 30
MOST_GAPS = 6
BACKFILL_FACTOR = 10


def volume(profile: Mapping[str, Any]) -> Figure:
    periods = profile["periods"]
    new = [events - repeats for events, repeats in zip(periods["events"], periods["repeats"], strict=True)]
    series = {"Repeated pairs": (periods["start"], periods["repeats"]), "New pairs": (periods["start"], new)}
    figure = charts.columns(series, "Events")
    for trace in figure["data"]:
        trace["offset"] = 0  # a bar begins with its period, so that the marks fall in the right place
    figure["layout"]["xaxis"]["range"] = [periods["start"][0], periods["end"]]
    figure["layout"]["yaxis"]["range"] = [0, 1.25 * max(periods["events"])]  # room for the labels
    for lane, (name, part) in enumerate(list(profile["parts"].items())[1:]):
        charts.mark(figure, part["start"], f"{name} begins", lane)
    return figure


def newcomers(profile: Mapping[str, Any]) -> Figure:
    periods = profile["periods"]
    return charts.columns({"New nodes": (periods["start"], periods["new_nodes"])}, "Nodes")


def repeats(profile: Mapping[str, Any]) -> Figure:
    periods = profile["periods"]
    counts = zip(periods["start"], periods["repeats"], periods["events"], strict=True)
    shares = {start: repeated / events for start, repeated, events in counts if events}
    return _shares({"Repeated pairs": (list(shares), list(shares.values()))})


def kinds(profile: Mapping[str, Any]) -> Figure:
    return charts.bars(profile["kinds"], "Events")


def comparable(ingests: Ingests) -> Ingests:
    """The recent ingests, without a first one that loaded the whole past and would dwarf the others."""
    backfill = len(ingests) > 2 and ingests[0]["read"] > BACKFILL_FACTOR * max(
        later["read"] for later in ingests[1:]
    )
    return ingests[int(backfill) :][-RECENT_INGESTS:]


def usual_volume(ingests: Ingests) -> float | None:
    """The median that the comparable ingests before the latest added."""
    earlier = [ingest["added"] for ingest in comparable(ingests)[:-1]]
    return median(earlier) if earlier else None


def ingest_volume(ingests: Ingests) -> Figure:
    fields = {"Added": "added", "Duplicates": "duplicates", "Rejected": "rejected"}
    figure = charts.columns(_by_ingest(ingests, fields), "Rows", "Ingest")
    figure["layout"]["colorway"] = [charts.BLUE, charts.GREY, charts.RED]
    return figure


def ingest_newcomers(ingests: Ingests) -> Figure:
    return _shares(_by_ingest(ingests, {"New nodes": "new_node_share"}), "Ingest")


def rejects(ingests: Ingests) -> list[tuple[str, int, int]]:
    """Each reason with its rows in the latest ingest and in all, the commonest first."""
    totals = sum((Counter(ingest["rejects"]) for ingest in ingests), Counter[str]())
    return [(reason, ingests[-1]["rejects"].get(reason, 0), total) for reason, total in totals.most_common()]


def gaps(ingests: Ingests) -> list[tuple[str, ...]]:
    """The latest ingest's first."""
    found = [(ingest["number"], gap) for ingest in reversed(ingests) for gap in ingest["gaps"]][:MOST_GAPS]
    return [(str(number), moment(gap["start"]), moment(gap["end"]), gap["length"]) for number, gap in found]


def _by_ingest(ingests: Ingests, fields: Mapping[str, str]) -> charts.Series:
    shown = comparable(ingests)
    numbers = [ingest["number"] for ingest in shown]
    return {name: (numbers, [ingest[field] for ingest in shown]) for name, field in fields.items()}


def _shares(series: charts.Series, x_title: str = "") -> Figure:
    figure = charts.lines(series, x_title=x_title, y_format=".0%")
    figure["layout"]["yaxis"]["range"] = [-0.02, 1.02]
    return figure

"""Segments as the report and the dashboard show them, in words that fit the kind of graph."""

from dataclasses import dataclass
from typing import Any

from ..clustering.names import segment_names
from .clusters_charts import PALE, colours, traffic_by_actor

Segment = dict[str, Any]  # as it is stored, with `name`, `colour` and `inside`


@dataclass(frozen=True)
class Terms:
    favourite: str
    pickers: str  # the heading over how many members have an event with a favourite
    counting: str
    inside: str  # follows the share that stays inside
    habit: str  # goes before "more often than chance"


OF_SOURCES = Terms(
    "Favourite target",
    "Picked by",
    "An event counts for the segment of its source.",
    "of its events stay inside: they go to targets that it picks more than any other segment does",
    "The sources of a segment pick the same targets",
)
OF_TARGETS = Terms(
    "Keenest source",
    "Has picked",
    "An event counts for the segment of its target.",
    "of its events stay inside: they come from sources that pick from it more than from any other segment",
    "The targets of a segment are picked by the same sources",
)
OF_BOTH = Terms(
    "Favourite target",
    "Picked by",
    "Sources and targets are counted apart, so an event counts once on each side.",
    "of its sources' events stay inside: they go to its own targets",
    "The sources of a segment pick its targets",
)
DIRECTED = Terms(
    "Favourite target",
    "Reached by",
    "An event counts for the segment of its source.",
    "of its events stay inside: they go to its own members",
    "Members turn to one another",
)
UNDIRECTED = Terms(
    "Favourite partner",
    "Met by",
    "An event counts for each of its two nodes.",
    "of its events stay inside: they are with its own members",
    "Members meet one another",
)


def terms_of(report: dict[str, Any]) -> Terms:
    if report["graph"] != "bipartite":
        return DIRECTED if report["graph"] == "directed" else UNDIRECTED
    return {"source": OF_SOURCES, "target": OF_TARGETS}.get(" ".join(report["sides"]), OF_BOTH)


def segments_of(report: dict[str, Any]) -> list[Segment]:
    names, colour_of, traffic = segment_names(report), colours(report), traffic_by_actor(report)
    inside = {
        key: row[place] / row.sum()
        for place, (key, row) in enumerate(zip(report["keys"], traffic, strict=True))
        if row.any()
    }
    return [
        segment | {"name": names[key], "colour": colour_of.get(key, PALE), "inside": inside.get(key)}
        for segment in report["segments"]
        for key in [segment["cluster"]]
    ]

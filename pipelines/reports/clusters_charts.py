"""The figures of the clustering report. A cluster has one colour in all of them."""

from typing import Any

import numpy as np
from plotly.colors import hex_to_rgb

from ..clustering.traffic import acting_roles, by_actor
from . import charts
from .charts import BLUE, GREY, MUTED, PALETTE, Figure, plain

Key = int | str  # a cluster's id, below zero for one that has merged away, or a word for a mixed group
COLOURS = (
    *(colour for colour in PALETTE if colour != GREY),
    *(
        "#8c564b",
        "#a6c839",
        "#b2182b",
        "#17343f",
        "#19c3c9",
        "#f2a6a0",
        "#b9a2e8",
        "#5c7a1f",
        "#a3128c",
        "#e8d44d",
    ),
    *(
        "#86d9a5",
        "#3c3cd9",
        "#c9a36b",
        "#ff5c8a",
        "#0b6b6b",
        "#7a5c00",
        "#9fc0d9",
        "#5e1a3c",
        "#ff8f4d",
        "#38b000",
    ),
)
PALE = "#c5ccd4"
LINKS_PER_CLUSTER = 2
BARE_AXES = {axis: {"visible": False} for axis in ("xaxis", "yaxis")}


def title(report: dict[str, Any], key: Key) -> str:
    """It holds users' text, so a figure needs it `plain`."""
    if isinstance(key, str):
        return "Smaller segments" if key == "others" else "Newcomers"
    if key < 0:
        return f"Former group {-key}"
    return f"{key} · {report['names'][key]}" if key in report["names"] else f"Segment {key}"


def colours(report: dict[str, Any]) -> dict[Key, str]:
    """By order of id, so that clusters keep their colours from run to run while they all last."""
    ids = sorted(key for key in report["keys"] if isinstance(key, int))
    return {key: COLOURS[place % len(COLOURS)] for place, key in enumerate(ids)} | {
        "others": PALE,
        "newcomers": PALE,
    }


def height(report: dict[str, Any]) -> int:
    return max(70 + 20 * len(report["keys"]), 420)


def embedding_map(report: dict[str, Any]) -> Figure:
    marker = {"size": 7 if sum(map(len, report["map"])) < 600 else 4.5, "opacity": 0.75}
    symbols = {"target": "x"} if len(report["sides"]) > 1 else {}
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": plain(title(report, key)),
            "x": [point["x"] for point in points],
            "y": [point["y"] for point in points],
            "text": [plain(point["name"]) for point in points],
            "hoverinfo": "text+name",
            "marker": marker
            | {
                "color": colours(report)[key],
                "symbol": [symbols.get(point["side"], "circle") for point in points],
            },
        }
        for key, points in zip(report["keys"], report["map"], strict=True)
    ]
    tag = {"showarrow": False, "bgcolor": "#ffffffd9", "borderpad": 2}
    tags = [
        tag | {"x": x, "y": y, "text": f"<b>{key}</b>"}
        for key, (x, y) in zip(report["keys"], _middles(report), strict=True)
        if isinstance(key, int)
    ]
    return {
        "data": traces,
        "layout": BARE_AXES | {"height": height(report), "showlegend": False, "annotations": tags},
    }


def _middles(report: dict[str, Any]) -> np.ndarray:
    return np.array(
        [np.median([(point["x"], point["y"]) for point in own] or [(0, 0)], 0) for own in report["map"]]
    )


def activity(report: dict[str, Any]) -> Figure:
    """Without a legend, which would crowd out the bars: the page lists the colours under it."""
    starts, events = (
        report["activity"]["start"],
        zip(report["keys"], report["activity"]["events"], strict=True),
    )
    figure = charts.columns({title(report, key): (starts, counts) for key, counts in events}, "Events")
    for trace, key in zip(figure["data"], report["keys"], strict=True):
        trace |= {"marker": {"color": colours(report)[key]}, "offset": 0}
    figure["layout"] |= {"hovermode": "closest", "height": 400, "showlegend": False}
    return figure


def traffic_by_actor(report: dict[str, Any]) -> np.ndarray:
    return by_actor(np.array(report["traffic"]), acting_roles(report["graph"], report["sides"]))


def _short(report: dict[str, Any]) -> list[str]:
    return [str(key) if isinstance(key, int) else "rest" for key in report["keys"]]


def traffic(report: dict[str, Any]) -> Figure:
    events, axis = traffic_by_actor(report), {"type": "category", "showgrid": False, "dtick": 1}
    trace = {
        "type": "heatmap",
        "x": _short(report),
        "y": _short(report),
        "z": (events / np.maximum(events.sum(1, keepdims=True), 1)).round(4).tolist(),
        "customdata": events.tolist(),
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, "#ffffff"], [0.1, "#bcd8f0"], [1, BLUE]],
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
        "texttemplate": "%{z:.0%}" if len(events) <= 12 else "",
        "hovertemplate": "%{y} with %{x}: %{customdata:,} events, %{z:.1%}<extra></extra>",
    }
    axes = {
        "xaxis": axis | {"title": {"text": "Segment of the other end"}},
        "yaxis": axis | {"title": {"text": "Segment"}, "autorange": "reversed"},
    }
    return {"data": [trace], "layout": axes | {"height": height(report)}}


def network(report: dict[str, Any]) -> Figure:
    """Clusters on a ring, in the order in which they lie around the map, with each one's strongest links."""
    events, sizes, count = np.array(report["traffic"]), np.array(report["sizes"]), len(report["keys"])
    between = (events + events.T) * (1 - np.eye(count, dtype=int))
    middles = _middles(report)
    angles = 2 * np.pi / count * np.arctan2(*(middles - middles.mean(0)).T).argsort().argsort()
    x, y = np.sin(angles).round(3), np.cos(angles).round(3)
    strongest = np.argsort(-between)[:, :LINKS_PER_CLUSTER]
    links = {(min(a, b), max(a, b)) for a, row in enumerate(strongest.tolist()) for b in row if between[a, b]}
    lines = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": np.linspace(x[a], x[b], 3).tolist(),
            "y": np.linspace(y[a], y[b], 3).tolist(),
            "line": {"width": 0.7 + 9 * between[a, b] / between.max(), "color": faint(MUTED)},
            "hovertemplate": f"{between[a, b]:,} events<extra></extra>",
        }
        for a, b in sorted(links)
    ]
    dots = {
        "type": "scatter",
        "mode": "markers+text",
        "x": x.tolist(),
        "y": y.tolist(),
        "text": _short(report),
        "textposition": [f"{'top' if up > 0 else 'bottom'} center" for up in y],
        "cliponaxis": False,
        "customdata": sizes.tolist(),
        "hovertemplate": "%{customdata:,} nodes<extra></extra>",
        "marker": {
            "size": (8 + 28 * np.sqrt(sizes / sizes.max())).tolist(),
            "color": [colours(report)[key] for key in report["keys"]],
            "opacity": 1,
        },
    }
    axes = {axis: {"visible": False, "range": [-1.25, 1.25]} for axis in BARE_AXES}
    return {"data": [*lines, dots], "layout": axes | {"height": height(report), "showlegend": False}}


def faint(colour: str) -> str:
    return "rgba({}, {}, {}, 0.4)".format(*hex_to_rgb(colour))

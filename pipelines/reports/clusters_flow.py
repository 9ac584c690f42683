"""The flow of members between clusters, period by period. Plotly's Sankey would reorder the clusters at will."""

from typing import Any

import numpy as np

from .charts import GREY, Figure, plain
from .clusters_charts import Key, colours, faint, height, title
from .wording import moment

FAINTEST_FLOW = 0.001  # of the members


def member_flow(report: dict[str, Any]) -> Figure:
    """A column of groups for each period, in one order throughout, so that only real moves cross."""
    starts, colour_of = report["timeline"]["starts"], colours(report)
    flows = [flow for flow in report["timeline"]["flows"] if flow[3] >= FAINTEST_FLOW * sum(report["sizes"])]
    sizes: dict[tuple[int, Key], int] = {}
    for period, before, after, members in flows:
        sizes[period - 1, before] = sizes.get((period - 1, before), 0) + members
        if period == len(starts) - 1:
            sizes[period, after] = sizes.get((period, after), 0) + members
    boxes = _stacked(sizes, _flow_order(report))
    leaving, arriving, traces = dict(boxes), dict(boxes), []
    order = {box: place for place, box in enumerate(boxes)}
    flows = [flow for flow in flows if (flow[0], flow[2]) in boxes]
    for period, before, after, members in sorted(
        flows, key=lambda f: (order[f[0] - 1, f[1]], order[f[0], f[2]])
    ):
        left, right = (period - 1, before), (period, after)
        text = plain(f"{title(report, before)} to {title(report, after)}: {members:,}")
        traces.append(
            _ribbon(period, leaving[left], arriving[right], members, faint(colour_of.get(before, GREY)), text)
        )
        leaving[left] += members
        arriving[right] += members
    bars = {
        "type": "bar",
        "x": [period for period, _ in boxes],
        "base": list(boxes.values()),
        "y": [sizes[box] for box in boxes],
        "width": 0.012 * len(starts),
        "marker": {"color": [colour_of.get(key, GREY) for _, key in boxes]},
        "hovertext": [plain(f"{title(report, key)}: {sizes[period, key]:,}") for period, key in boxes],
        "hoverinfo": "text",
    }
    tag = {"showarrow": False, "xanchor": "left", "xshift": 10, "font": {"size": 11}}
    tags = [
        tag | {"x": period, "y": top + sizes[period, key] / 2, "text": _tag(key)}
        for (period, key), top in boxes.items()
        if (period + 1, key) not in boxes and sizes[period, key] > 0.015 * sum(report["sizes"])
    ]
    ticks = {"tickvals": list(range(len(starts))), "ticktext": [moment(start) for start in starts]}
    layout = {
        "xaxis": ticks | {"showgrid": False, "zeroline": False, "title": {"text": "Period starting"}},
        "yaxis": {"visible": False, "autorange": "reversed"},
        "height": height(report) + 120,
        "margin": {"r": 24},
        "showlegend": False,
        "annotations": tags,
    }
    return {"data": [*traces, bars], "layout": layout}


def _tag(key: Key) -> str:
    """There is room for no more than the number."""
    return str(key) if isinstance(key, str) or key >= 0 else f"former {-key}"


def _flow_order(report: dict[str, Any]) -> list[Key]:
    """Today's clusters by size, with each group beside the one it merged into or split from."""
    order: list[Key] = list(report["keys"])
    for change in reversed(report["timeline"]["changes"]):
        first, *others = dict.fromkeys(change["before"] + change["after"])
        for other in others if first in order else ():
            order = [key for key in order if key != other]
            order.insert(order.index(first) + 1, other)
    return list(
        dict.fromkeys(
            [
                *order,
                *(flow[1] for flow in report["timeline"]["flows"] if flow[1] != "newcomers"),
                "newcomers",
            ]
        )
    )


def _stacked(sizes: dict[tuple[int, Key], int], order: list[Key]) -> dict[tuple[int, Key], float]:
    """The top of each box, in its period's column."""
    gap, tops, filled = 0.3 * max(sizes.values(), default=0) / len(order) ** 0.5, {}, dict[int, float]()
    for period, key in sorted(sizes, key=lambda box: (box[0], order.index(box[1]))):
        tops[period, key] = filled.get(period, 0)
        filled[period] = tops[period, key] + sizes[period, key] + gap
    return tops


def _ribbon(period: int, left: float, right: float, members: int, colour: str, text: str) -> dict[str, Any]:
    along = np.linspace(0, 1, 13)
    top = left + (right - left) * along**2 * (3 - 2 * along)
    return {
        "type": "scatter",
        "mode": "none",
        "x": (period - 1 + np.concatenate([along, along[::-1]])).round(3).tolist(),
        "y": np.concatenate([top, top[::-1] + members]).round(1).tolist(),
        "fill": "toself",
        "fillcolor": colour,
        "hoveron": "fills",
        "hoverinfo": "text",
        "text": text,
    }

"""Plotly figures as plain dictionaries. Every builder here escapes the text it is given."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from ..shortening import shortened

Figure = dict[str, Any]
Series = Mapping[str, tuple[Sequence[Any], Sequence[Any]]]  # by name: the x and the y values

# Told apart under the common kinds of colour blindness. The first is the model's.
PALETTE = ("#0f62ad", "#e69f00", "#009e73", "#cc79a7", "#7f8c9b", "#56b4e9", "#d55e00", "#6f4e9c")
BLUE, GREY, RED = PALETTE[0], PALETTE[4], PALETTE[6]
INK, MUTED, RULE = "#1c2733", "#5b6877", "#e4e8ed"
LONGEST_LABEL = 42

_AXIS = {
    "gridcolor": RULE,
    "linecolor": RULE,
    "zerolinecolor": "#c5ccd4",
    "automargin": True,
    "fixedrange": True,
    "exponentformat": "none",
    "separatethousands": True,
    "title": {"standoff": 8, "font": {"size": 12, "color": MUTED}},
}
THEME = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "colorway": PALETTE,
        "dragmode": False,  # or else a swipe that starts on a plot would zoom it, and not scroll the page
        "margin": {"l": 8, "r": 16, "t": 12, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"namelength": -1},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


def plain(text: object) -> str:
    """Plotly reads labels and hovers as HTML, links included. This keeps users' text as text."""
    return escape(str(text), quote=False)


def lines(series: Series, y_title: str = "", x_title: str = "", y_format: str = ",.3~f") -> Figure:
    """The first series is the main one, and is drawn boldest."""
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers" if len(xs) <= 40 else "lines",
            "line": {"width": 1.6 if place else 2.8},
            "marker": {"size": 4 if place else 6},
            **_points(name, xs, ys),
        }
        for place, (name, (xs, ys)) in enumerate(series.items())
    ]
    return _over_x(traces, y_title, x_title, y_format)


def columns(series: Series, y_title: str = "", x_title: str = "", y_format: str = ",") -> Figure:
    """Stacked upright bars."""
    traces = [{"type": "bar", **_points(name, xs, ys)} for name, (xs, ys) in series.items()]
    figure = _over_x(traces, y_title, x_title, y_format)
    figure["layout"] |= {"barmode": "stack", "bargap": 0.15}
    return figure


def bars(values: Mapping[str, float], x_title: str = "", x_format: str = ",.3~f") -> Figure:
    """One lying bar a label, the first on top."""
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": list(values.values()),
        "texttemplate": f"%{{x:{x_format}}}",
        "textposition": "auto",
        "hovertemplate": f"%{{customdata}}: %{{x:{x_format}}}<extra></extra>",
    }
    figure = _by_label(trace, list(values), x_title)
    figure["layout"]["xaxis"]["tickformat"] = x_format
    return figure


def estimates(
    values: Mapping[str, tuple[float, float, float]], x_title: str, stressed: Sequence[str]
) -> Figure:
    """A dot and its interval for each label's (mean, low, high). Labels that are not `stressed` are grey."""
    means, lows, highs = zip(*values.values(), strict=True)
    trace = {
        "type": "scatter",
        "mode": "markers+text",
        "x": means,
        "texttemplate": "%{x:.3f}",
        "textposition": "top center",
        "cliponaxis": False,
        "marker": {"size": 11, "color": [BLUE if name in stressed else GREY for name in values]},
        "error_x": {
            "array": [max(high - mean, 0) for mean, high in zip(means, highs, strict=True)],
            "arrayminus": [max(mean - low, 0) for mean, low in zip(means, lows, strict=True)],
            "color": MUTED,
            "thickness": 1.3,
        },
        "hovertext": [f"{low:.3f} to {high:.3f}" for low, high in zip(lows, highs, strict=True)],
        "hovertemplate": "%{customdata}: %{x:.3f} (%{hovertext})<extra></extra>",
    }
    figure = _by_label(trace, list(values), x_title, row_height=38)
    figure["layout"]["yaxis"]["showgrid"] = False
    return figure


def from_zero(figure: Figure) -> Figure:
    figure["layout"]["yaxis"]["rangemode"] = "tozero"
    return figure


def mark(figure: Figure, x: Any, text: str, lane: int = 0) -> Figure:
    """Add an upright, labelled rule at `x`. Labels in different lanes never collide."""
    layout, line = figure["layout"], {"color": MUTED, "width": 1, "dash": "dot"}
    rule = {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line}
    note = {"x": x, "yref": "paper", "y": 1 - 0.09 * lane, "yanchor": "top", "xanchor": "right"}
    layout.setdefault("shapes", []).append(rule)
    layout.setdefault("annotations", []).append(
        note | {"text": plain(text), "showarrow": False, "font": {"color": MUTED}, "bgcolor": "#ffffffcc"}
    )
    return figure


def _points(name: str, xs: Sequence[Any], ys: Sequence[Any]) -> dict[str, Any]:
    return {"name": plain(name), "x": [plain(x) if isinstance(x, str) else x for x in xs], "y": list(ys)}


def _over_x(traces: list[dict[str, Any]], y_title: str, x_title: str, y_format: str) -> Figure:
    xs = {x for trace in traces for x in trace["x"]}
    counts = all(isinstance(x, int) for x in xs) and len(xs) > 0 and max(xs) - min(xs) <= 12
    layout = {
        "xaxis": {"title": {"text": plain(x_title)}, "showgrid": False, "zeroline": False}
        | ({"dtick": 1} if counts else {}),
        "yaxis": {"title": {"text": plain(y_title)}, "tickformat": y_format, "hoverformat": y_format},
        "hovermode": "x unified",
        "showlegend": len(traces) > 1,
        "height": 360 if len(traces) > 3 else 280,
    }
    return {"data": traces, "layout": layout}


def _by_label(trace: dict[str, Any], labels: list[str], x_title: str, row_height: int = 30) -> Figure:
    """Rows are numbered, so that labels which look like numbers or dates stay as they are."""
    rows = list(range(len(labels)))
    layout = {
        "height": 70 + row_height * len(labels),
        "xaxis": {"title": {"text": plain(x_title)}, "rangemode": "tozero"},
        "yaxis": {
            "tickvals": rows,
            "ticktext": [plain(shortened(text, LONGEST_LABEL)) for text in labels],
            "ticklabelstandoff": 8,
            "range": [len(labels) - 0.5, -0.7],
            "zeroline": False,
        },
    }
    return {"data": [trace | {"y": rows, "customdata": [plain(text) for text in labels]}], "layout": layout}

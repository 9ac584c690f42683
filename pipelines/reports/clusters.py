"""The clustering report, from the folder of a saved clustering alone."""

from os import PathLike
from pathlib import Path
from typing import Any

from ..artifacts import require_artifact
from . import charts, clusters_charts
from .clusters_charts import colours, title
from .clusters_flow import member_flow
from .page import render_page
from .wording import label, moment, number, percent

CLEAR, WEAK = 0.3, 0.1  # modularity
STABLE = 0.7
LABEL_MEASURES = ("acc", "nmi", "ari", "macro_f1")
MOST_CHANGES = 40


def cluster_report(folder: str | PathLike[str]) -> str:
    report = require_artifact(Path(folder), "report")
    metrics, timeline = report["metrics"], report["timeline"]
    keys, sizes, starts = report["keys"], report["sizes"], timeline["starts"]
    activity = zip(keys, report["activity"]["events"], strict=True)
    return render_page(
        "clusters.html",
        report=report,
        metrics=metrics,
        nodes=sum(sizes),
        verdict=_verdict(metrics),
        tiles=_tiles(metrics),
        scores=[(label(name), metrics[name]) for name in LABEL_MEASURES if name in metrics],
        map=clusters_charts.embedding_map(report),
        sizes=_coloured(charts.bars(dict(zip(map(title, keys), sizes, strict=True)), "Members"), report),
        activity=clusters_charts.activity(report["activity"]["start"], dict(activity), colours(report)),
        traffic=clusters_charts.traffic(report),
        network=clusters_charts.network(report),
        flow=member_flow(report) if timeline["flows"] else None,
        silhouettes=_silhouettes(report),
        profiles=[_profile(report, place) for place in range(len(report["profiles"]))],
        changes=[
            [moment(starts[change["period"]]), _told(change)]
            for change in timeline["changes"][-MOST_CHANGES:]
        ],
        periods=list(zip(map(moment, starts), timeline["members"], timeline["moved"], strict=True)),
        movers=[
            [
                _name(mover, report),
                title(mover["before"]),
                title(mover["after"]),
                moment(starts[mover["period"]]),
            ]
            for mover in timeline["movers"]
        ],
    )


def _verdict(metrics: dict[str, float]) -> dict[str, str]:
    modularity, stability = metrics["modularity"], metrics.get("stability")
    if modularity < WEAK:
        heading = "These clusters say little about who meets whom"
        return {
            "tone": "bad",
            "heading": heading,
            "text": "Members meet each other about as often as chance would have it.",
        }
    degree = "far" if modularity >= CLEAR else "somewhat"
    text = f"Members meet each other {degree} more often than chance would have it."
    if stability is not None and stability < STABLE:
        text += " Another seed draws the borders differently, so lean on the members with a high confidence."
        return {
            "tone": "unsure",
            "heading": "The borders between these clusters are uncertain",
            "text": text,
        }
    if modularity < CLEAR:
        return {"tone": "unsure", "heading": "The clusters are loose", "text": text}
    return {"tone": "good", "heading": "The log divides into clear clusters", "text": text}


def _tiles(metrics: dict[str, float]) -> list[tuple[str, Any]]:
    tiles: list[tuple[str, Any]] = [
        (label(name), metrics[name])
        for name in ("clusters", "modularity", "conductance", "stability")
        if name in metrics
    ]
    return tiles + ([("Changed since last run", percent(metrics["churn"]))] if "churn" in metrics else [])


def _coloured(bars: charts.Figure, report: dict[str, Any]) -> charts.Figure:
    bars["data"][0]["marker"] = {"color": [colours(report)[key] for key in report["keys"]]}
    bars["layout"]["height"] = clusters_charts.height(report)
    return bars


def _silhouettes(report: dict[str, Any]) -> charts.Figure | None:
    if len(report["silhouettes"]) < 2:
        return None
    ks, widths = zip(*report["silhouettes"], strict=True)
    figure = charts.lines({"Silhouette": (ks, widths)}, "Silhouette", "Clusters")
    return charts.mark(figure, report["metrics"]["clusters"], "chosen")


def _profile(report: dict[str, Any], place: int) -> dict[str, Any]:
    key, profile, traffic = report["keys"][place], report["profiles"][place], report["traffic"]
    inside = traffic[place][place]
    events = sum(traffic[place]) + sum(row[place] for row in traffic) - inside
    return {
        "title": title(key),
        "colour": colours(report)[key],
        "facts": {
            "Members": f"{report['sizes'][place]:,} ({percent(report['sizes'][place] / sum(report['sizes']))})",
            "Events": f"{events:,}, {percent(inside / max(events, 1))} of them inside",
            "Mean confidence": number(profile["confidence"]),
            "Most typical": ", ".join(_name(entry, report) for entry in profile["typical"]),
        },
        "favourites": [
            [entry["name"], percent(entry["share"]), f"{entry['lift']:,.1f}×"]
            for entry in profile["favourites"]
        ],
        "features": [[each["feature"][:80], each["mean"], each["overall"]] for each in profile["features"]],
    }


def _name(entry: dict[str, Any], report: dict[str, Any]) -> str:
    return f"{entry['name']} ({entry['side']})" if len(report["sides"]) > 1 else entry["name"]


def _told(change: dict[str, Any]) -> str:
    before, after = (_listed([title(key) for key in change[when]]) for when in ("before", "after"))
    sentences = {
        "birth": f"{after} is born",
        "merge": f"{before} merge",
        "split": f"{before} splits into {after}",
    }
    return sentences[change["change"]]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

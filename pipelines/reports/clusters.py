"""The segment report, from the folder of a saved clustering alone."""

from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from ..clustering.names import segment_names
from ..clustering.stored_report import read_report
from . import charts, cluster_measures, clusters_charts
from .clusters_charts import title
from .clusters_flow import member_flow
from .page import render_page
from .score_views import Table
from .segment_views import segments_of, terms_of
from .wording import label, moment

MOST_CHANGES = 40


def cluster_report(folder: str | PathLike[str]) -> str:
    report = read_report(Path(folder))
    report["names"] = segment_names(report)
    metrics, timeline, terms = report["metrics"], report["timeline"], terms_of(report)
    starts = [moment(start) for start in timeline["starts"]]
    return render_page(
        "clusters.html",
        report=report,
        metrics=metrics,
        terms=terms,
        members=_members(report),
        segments=segments_of(report),
        verdict=cluster_measures.verdict(metrics, terms),
        measures=cluster_measures.measures(report),
        scores=cluster_measures.label_scores(metrics),
        map=clusters_charts.embedding_map(report),
        activity=clusters_charts.activity(report),
        traffic=clusters_charts.traffic(report),
        network=clusters_charts.network(report),
        flow=member_flow(report) if timeline["flows"] else None,
        silhouettes=_silhouettes(report),
        changes=[
            [starts[each["period"]], _told(each, report)] for each in timeline["changes"][-MOST_CHANGES:]
        ],
        periods=_periods(starts, timeline["sides"]),
        movers=[
            (each, title(report, each["before"]), title(report, each["after"]), starts[each["period"]])
            for each in timeline["movers"]
        ],
    )


def _members(report: dict[str, Any]) -> dict[str, int]:
    """By side."""
    counts = (
        Counter({side: own["members"] for side, own in each["sides"].items()}) for each in report["segments"]
    )
    by_side = dict(sorted(sum(counts, Counter[str]()).items()))
    return by_side if len(by_side) > 1 else dict.fromkeys(by_side, sum(report["sizes"]))


def _periods(starts: list[str], sides: dict[str, dict[str, list[int]]]) -> Table:
    columns: dict[str, list[Any]] = {"Starting": starts}
    for side, own in sides.items():
        columns |= {f"{label(side)}s so far": own["members"], f"{label(side)}s that moved": own["moved"]}
    return {"header": list(columns), "rows": zip(*columns.values(), strict=True)}


def _silhouettes(report: dict[str, Any]) -> charts.Figure | None:
    if len(report["silhouettes"]) < 2:
        return None
    ks, widths = zip(*report["silhouettes"], strict=True)
    figure = charts.lines({"Silhouette": (ks, widths)}, "Silhouette", "Segments")
    return charts.mark(figure, report["metrics"]["clusters"], "chosen")


def _told(change: dict[str, Any], report: dict[str, Any]) -> str:
    before, after = (
        _listed([f"“{title(report, key)}”" for key in change[when]]) for when in ("before", "after")
    )
    sentences = {
        "birth": f"{after} is born",
        "merge": f"{before} merge",
        "split": f"One segment splits into {after}",
        "quiet": f"{after} goes quiet",
    }
    return sentences[change["change"]]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

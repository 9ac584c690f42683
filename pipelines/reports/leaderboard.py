"""The leaderboard of several trials on one split."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import charts
from .page import render_page, write_page
from .score_views import Table, estimates_of, ranked
from .verdict import MODEL, verdict
from .wording import duration, label, number

Trials = Sequence[Mapping[str, Any]]
PROTOCOLS = ("next_event", "horizon")


def write_leaderboard(trials: Trials, path: Path, winner: str, flow_run_id: str | None = None) -> Path:
    """One HTML file. `winner` is the label of the trial that did best on validation."""
    finished = [trial for trial in trials if not trial["error"]]
    finished.sort(key=lambda trial: (trial["label"] != winner, -trial["validation"]))
    protocols = [name for name in PROTOCOLS if finished[0]["evaluation"][name]]
    page = render_page(
        "leaderboard.html",
        flow_run_id=flow_run_id,
        finished=finished,
        failed=[trial for trial in trials if trial["error"]],
        winner=finished[0],
        verdict=verdict,
        table=_table(finished, protocols),
        standings={name: _standings(finished, name) for name in protocols},
        seconds=_cost(finished, "seconds", "Seconds", ",.1f"),
        memory=_cost(finished, "peak_mb", "MB", ",.0f"),
    )
    return write_page(path, page)


def _baselines(trials: Trials, protocol: str) -> dict[str, tuple[float, float, float]]:
    """As judged beside the first trial, which is the winner."""
    estimates = estimates_of(trials[0]["evaluation"][protocol])
    return {f"{name} (baseline)": each for name, each in estimates.items() if name != label(MODEL)}


def _estimates(trials: Trials, protocol: str) -> dict[str, tuple[float, float, float]]:
    own = {
        trial["label"]: estimates_of(judged)[label(MODEL)]
        for trial in trials
        if (judged := trial["evaluation"][protocol])
    }
    return own | _baselines(trials, protocol)


def _standings(trials: Trials, protocol: str) -> charts.Figure:
    metric = label(trials[0]["evaluation"][protocol]["headline"])
    return charts.estimates(
        ranked(_estimates(trials, protocol)), metric, [trial["label"] for trial in trials]
    )


def _table(trials: Trials, protocols: list[str]) -> Table:
    estimates = [_estimates(trials, protocol) for protocol in protocols]

    def quality(name: str) -> list[str | None]:
        return [_with_interval(*each[name]) if name in each else None for each in estimates]

    rows = [
        [
            trial["label"],
            trial["validation"],
            *quality(trial["label"]),
            duration(trial["seconds"]),
            f"{trial['peak_mb']:,.0f} MB",
        ]
        for trial in trials
    ]
    rows += [[name, None, *quality(name), None, None] for name in ranked(_baselines(trials, protocols[0]))]
    metrics = [f"Test {label(trials[0]['evaluation'][protocol]['headline'])}" for protocol in protocols]
    header = ["", "Validation", *metrics, "Time to fit", "Peak memory"]
    return {"header": header, "rows": rows, "right": range(1, len(header)), "stressed": [0]}


def _with_interval(mean: float, low: float, high: float) -> str:
    return f"{number(mean)} ({number(low)} to {number(high)})"


def _cost(trials: Trials, field: str, unit: str, x_format: str) -> charts.Figure:
    return charts.bars({trial["label"]: trial[field] for trial in trials}, unit, x_format)

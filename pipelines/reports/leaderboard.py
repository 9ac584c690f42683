"""The leaderboard of several trials on one split."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import charts
from .artifacts import require_artifact
from .page import write_page
from .score_views import Table, estimates_of, ranked
from .verdict import MODEL, verdict
from .wording import duration, label, number

Trials = Sequence[Mapping[str, Any]]
PROTOCOLS = ("next_event", "horizon")


def write_leaderboard(folder: Path, path: Path) -> Path:
    """Render the `leaderboard` artifact in `folder` as one HTML file."""
    board = require_artifact(folder, "leaderboard")
    finished = [trial for trial in board["trials"] if not trial["error"]]
    finished.sort(key=lambda trial: (not trial["winner"], -(trial["validation"] or 0)))
    winner = next((trial for trial in finished if trial["winner"]), None)
    judged = {name: finished[0]["evaluation"][name] for name in PROTOCOLS} if finished else {}
    protocols = [name for name in judged if judged[name]]
    return write_page(
        path,
        "leaderboard.html",
        measure=board["measure"],
        finished=finished,
        failed=[trial for trial in board["trials"] if trial["error"]],
        winner=winner,
        verdict=verdict,
        table=finished and _table(finished, protocols),
        standings={name: _standings(finished, name) for name in protocols},
        seconds=_cost(finished, "seconds", "Seconds", ",.1f"),
        memory=_cost(finished, "memory_mb", "MB", ",.0f"),
    )


def _baselines(trials: Trials, protocol: str) -> dict[str, tuple[float, float, float]]:
    """As judged beside the first trial, which is the winner."""
    estimates = estimates_of(trials[0]["evaluation"][protocol])
    return {f"{name} (baseline)": each for name, each in estimates.items() if name != label(MODEL)}


def _estimates(trials: Trials, protocol: str) -> dict[str, tuple[float, float, float]]:
    own = {
        trial["name"]: estimates_of(judged)[label(MODEL)]
        for trial in trials
        if (judged := trial["evaluation"][protocol])
    }
    return own | _baselines(trials, protocol)


def _standings(trials: Trials, protocol: str) -> charts.Figure:
    metric = label(trials[0]["evaluation"][protocol]["headline"])
    return charts.estimates(ranked(_estimates(trials, protocol)), metric, [trial["name"] for trial in trials])


def _table(trials: Trials, protocols: list[str]) -> Table:
    estimates = [_estimates(trials, protocol) for protocol in protocols]

    def quality(name: str) -> list[str | None]:
        return [_with_interval(*each[name]) if name in each else None for each in estimates]

    rows = [
        [
            trial["name"],
            trial["validation"],
            *quality(trial["name"]),
            duration(trial["seconds"]),
            trial["memory_mb"] and f"{trial['memory_mb']:,.0f} MB",
        ]
        for trial in trials
    ]
    rows += [[name, None, *quality(name), None, None] for name in ranked(_baselines(trials, protocols[0]))]
    metrics = [f"Test {label(trials[0]['evaluation'][protocol]['headline'])}" for protocol in protocols]
    header = ["", "Validation", *metrics, "Time", "Peak memory"]
    stressed = [row for row, trial in enumerate(trials) if trial["winner"]]
    return {"header": header, "rows": rows, "right": range(1, len(header)), "stressed": stressed}


def _with_interval(mean: float, low: float, high: float) -> str:
    return f"{number(mean)} ({number(low)} to {number(high)})"


def _cost(trials: Trials, field: str, unit: str, x_format: str) -> charts.Figure:
    return charts.bars({trial["name"]: trial[field] for trial in trials}, unit, x_format)

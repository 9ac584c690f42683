"""The link-prediction report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..artifacts import read_artifact, require_artifact
from . import data_views, forecast_views, score_views
from .findings import findings
from .page import PAGES, render_page, write_page
from .verdict import verdict
from .wording import counted, duration, label, moment, written_out

OPTIONAL = ("evaluation", "scored", "profile", "training", "ingests", "gate", "monitoring")
NO_FACTS = ("settings", "added")
MOST_LISTED = 6


def write_report(folder: Path, path: Path) -> Path:
    """Render the artifacts in `folder` as one HTML file. It links to a segment report that lies beside it."""
    run = require_artifact(folder, "run")
    optional = {name: read_artifact(folder, name) for name in OPTIONAL}
    settings, profile = run.get("settings", {}), optional["profile"]
    page = render_page(
        "report.html",
        has_segments=path.with_name(PAGES["clusters"]).exists(),
        run=run,
        facts={label(name): _fact(name, value) for name, value in run.items() if name not in NO_FACTS},
        settings=_settings(settings, optional["evaluation"]),
        findings=list(findings(profile, settings)) if profile else [],
        verdict=verdict,
        score_views=score_views,
        data_views=data_views,
        forecast_views=forecast_views,
        **optional,
    )
    return write_page(path, page)


def _fact(name: str, value: Any) -> Any:
    if name == "seconds":
        return duration(value)
    if name == "created":
        return f"{moment(value)} UTC"
    if isinstance(value, list):
        others = f" and {len(value) - MOST_LISTED:,} more" if len(value) > MOST_LISTED else ""
        return ", ".join(map(str, value[:MOST_LISTED])) + others or None
    return value


def _settings(settings: Mapping[str, Any], evaluation: Mapping[str, Any] | None) -> dict[str, str]:
    shown = {name: _setting(name, value) for name, value in settings.items()}
    if settings.get("horizon", 0) is None:
        judged = evaluation and evaluation["horizon"]
        shown["horizon"] = f"{judged['length']}, inferred from the log" if judged else "inferred from the log"
    return shown


def _setting(name: str, value: Any) -> str:
    """As it would be typed. Lists of ids are only counted: a report is passed around, and outlives an erasure."""
    if name in ("allow", "block") and isinstance(value, list):
        return counted(len(value), "id")
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_setting(key, each)}" for key, each in value.items()) or "none"
    if isinstance(value, float):
        return written_out(value)
    return "not set" if value is None else str(value).lower() if isinstance(value, bool) else str(value)

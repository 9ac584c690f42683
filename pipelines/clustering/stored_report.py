"""A clustering's report as it is stored: reading what earlier releases wrote, and erasing a node from it."""

from pathlib import Path
from typing import Any

from ..artifacts import require_artifact
from ..shortening import shortened

REPORT = "report"
LEAST_LIFT = 2.0  # for a favourite of an earlier report to name its cluster


def read_report(folder: Path) -> dict[str, Any]:
    report = require_artifact(folder, REPORT)
    if "segments" not in report:
        report = _with_segments(report)
    if "sides" not in (timeline := report["timeline"]):
        timeline["sides"] = {_joint_side(report): {name: timeline.pop(name) for name in ("members", "moved")}}
    return report


def without_node(content: Any, name: str, side: str | None) -> Any:
    """Without the node's entries, and without any word, category or label that spells its id."""

    def is_erased(entry: Any) -> bool:
        if not isinstance(entry, dict):
            return False
        if isinstance(value := entry.get("value"), str):
            return f" {name.casefold()} " in f" {value.casefold()} "
        return entry.get("node") == name and side in (None, entry["side"])

    if isinstance(content, list):
        return [without_node(entry, name, side) for entry in content if not is_erased(entry)]
    if isinstance(content, dict):
        return {key: without_node(value, name, side) for key, value in content.items()}
    return content


def _joint_side(report: dict[str, Any]) -> str:
    """Up to 0.2.0, a report did not count the sides apart."""
    return report["sides"][0] if len(report["sides"]) == 1 else "node"


def _with_segments(report: dict[str, Any]) -> dict[str, Any]:
    """Up to 0.2.0, a report profiled the 30 largest clusters."""
    report, side = _with_whole_ids(report), _joint_side(report)
    unknown: dict[str, Any] = {"value": None, "active_share": None, "attributes": [], "labels": []}
    by_cluster = zip(
        report.pop("profiles"), report["keys"], report["sizes"], report["activity"]["events"], strict=False
    )
    report["segments"] = [
        {
            "cluster": key,
            "sides": {
                side: {"members": size, "events": sum(events), "typical": profile["typical"]} | unknown
            },
            "confidence": profile["confidence"],
            "favourites": [entry | {"members": None} for entry in profile["favourites"]],
            "features": profile["features"],
            "tags": [],
            "named_after": profile["typical"]
            if side == "target"
            else [entry for entry in profile["favourites"] if entry["lift"] >= LEAST_LIFT],
        }
        for profile, key, size, events in by_cluster
    ]
    report["metrics"].pop("conductance")  # it was not the share that the page shows for each cluster
    return report | {"active_since": None}


def _with_whole_ids(content: Any) -> Any:
    """A node without a name had its id as one, cut off without a sign."""
    if isinstance(content, list):
        return [_with_whole_ids(entry) for entry in content]
    if isinstance(content, dict) and "node" in content:
        return content | (
            {"name": shortened(content["node"])} if content["node"][:80] == content["name"] else {}
        )
    if isinstance(content, dict):
        return {key: _with_whole_ids(value) for key, value in content.items()}
    return content

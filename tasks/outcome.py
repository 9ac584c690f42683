"""What a run returns, and prints with --json."""

from typing import Any

from ..storage.events import IngestResult
from ..storage.releases import require_release
from ..storage.reports import PAGES
from ..storage.workspace import Workspace


def outcome(workspace: Workspace, stored: IngestResult, trained: bool) -> dict[str, Any]:
    """With nothing to train, the figures are those of the last run that did train."""
    release = require_release(workspace)
    entry = release.last_run or release.latest
    scores = dict(entry.scores)
    pages = {kind: workspace.reports / entry.run_id / page for kind, page in PAGES.items()}
    return stored.counts() | {
        "run_id": entry.run_id,
        "model": entry.model,
        "version": entry.version,
        "promoted": trained and entry.promoted,
        "trained": trained,
        "reason": entry.reason,
        "name": release.name,
        "champion": release.latest.champion,
        "report": str(pages["links"]),
        "cluster_report": str(pages["clusters"]) if pages["clusters"].exists() else None,
        "tables": str(workspace.published),
        "metrics": scores.pop("model", {}),
        "clusters": scores.pop("clusters", {}),
        "monitoring": scores.pop("monitor", {}),
        "baselines": scores,
    }

"""What a run returns, and prints with --json."""

from typing import Any

from ..pipelines.reports import PAGES
from ..storage.events import IngestResult
from ..storage.releases import require_release
from ..storage.workspace import Workspace


def outcome(
    workspace: Workspace, stored: IngestResult, published: bool, changes: list[str]
) -> dict[str, Any]:
    """With nothing to publish, the figures are those of the last run that did."""
    release = require_release(workspace)
    entry, scored = release.last_run or release.latest, release.scored
    scores = dict(scored.scores) if scored else {}
    pages = {kind: workspace.reports / entry.run_id / page for kind, page in PAGES.items()}
    return stored.counts() | {
        "run_id": entry.run_id,
        "model": entry.model,
        "version": entry.version,
        "promoted": published and entry.promoted,
        "trained": published and entry.trained,
        "published": published,
        "reason": entry.reason,
        "changes": changes,
        "name": release.name,
        "champion": release.latest.champion,
        "weights_of": release.latest.weights_of,
        "report": str(pages["links"]),
        "cluster_report": str(pages["clusters"]) if pages["clusters"].exists() else None,
        "tables": str(workspace.published),
        "metrics": scores.pop("model", {}),
        "baselines": scores,
        "scored": scored and scored.model_dump(mode="json", exclude={"scores"}) | {"summary": str(scored)},
        "clusters": entry.scores.get("clusters", {}),
        "monitoring": entry.scores.get("monitor", {}),
    }

"""What the steps between the feed check and the release are told, and where they leave their files."""

from dataclasses import dataclass
from pathlib import Path

from ..storage.entries import MetricsByScorer
from ..storage.tracking import Tracker
from ..storage.workspace import Workspace
from .planning import Plan
from .prepared import Prepared
from .setup import Setup


@dataclass(frozen=True)
class Night:
    setup: Setup
    prepared: Prepared
    plan: Plan
    run_id: str  # MLflow's

    @property
    def workspace(self) -> Workspace:
        return self.setup.workspace

    @property
    def tracker(self) -> Tracker:
        return Tracker(self.workspace)

    @property
    def artifacts(self) -> Path:
        """What the report is made from."""
        return self.workspace.scratch / "report"


def log_scores(tracker: Tracker, run_id: str, scores: MetricsByScorer) -> MetricsByScorer:
    """The model's metrics go to MLflow by their own names, and the others as `scorer/metric`."""
    named = {
        metric if scorer == "model" else f"{scorer}/{metric}": value
        for scorer, values in scores.items()
        for metric, value in values.items()
    }
    tracker.log_metrics(run_id, named)
    return scores

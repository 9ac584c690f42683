"""Run one trial. This module is light, so that a Ray worker need not load torch only to start a process."""

from collections.abc import Mapping
from pathlib import Path

from ..storage.servers import Child

Ending = dict[str, str | None]  # its `error`, and on Ray its `node`
MAIN = "tidegraph.pipelines.evaluation.trial"


def run_trial(described: Path, environment: Mapping[str, str] | None = None) -> Ending:
    """Each trial has its own process, so its memory is its own, and so is its crash."""
    with Child([MAIN, str(described)], environment) as child:
        child.start()
        return {"error": child.failure()}

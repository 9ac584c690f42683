"""What a run is called in Prefect and in MLflow, so that a person finds the same one in both."""

from datetime import UTC, datetime
from pathlib import Path


def run_name(workspace: Path) -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {workspace.name}"

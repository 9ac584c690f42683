"""A run's pages, made from its MLflow artifacts alone."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlflow import MlflowClient

REPORT_ARTIFACTS, CLUSTER_ARTIFACTS, LEADERBOARD_ARTIFACTS = "report", "clusters", "leaderboard"
PAGES = {"links": "report.html", "clusters": "clusters.html", "leaderboard": "leaderboard.html"}


def render_reports(client: "MlflowClient", run_id: str, folder: Path) -> list[Path]:
    """Writes each page that the run has artifacts for."""
    from ..pipelines.artifacts import read_artifact
    from ..pipelines.reports import write_leaderboard, write_report
    from .tracking import download

    pages = []
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        if artifacts := download(client, run_id, REPORT_ARTIFACTS, scratch):
            pages.append(write_report(artifacts, folder / PAGES["links"]))
        if artifacts := download(client, run_id, CLUSTER_ARTIFACTS, scratch):
            pages.append(write_cluster_report(artifacts, folder))
        if artifacts := download(client, run_id, LEADERBOARD_ARTIFACTS, scratch):
            board = read_artifact(artifacts, "leaderboard")
            pages.append(write_leaderboard(board["entries"], folder / PAGES["leaderboard"], board["winner"]))
    return pages


def write_cluster_report(clustering: Path, folder: Path) -> Path:
    from ..pipelines.reports.clusters import cluster_report

    folder.mkdir(parents=True, exist_ok=True)
    page = folder / PAGES["clusters"]
    page.write_text(cluster_report(clustering), "utf-8")
    return page

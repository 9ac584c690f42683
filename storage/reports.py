"""A run's pages, made from its MLflow artifacts alone."""

from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient

from ..pipelines.artifacts import require_artifact
from ..pipelines.reports import PAGES, write_leaderboard, write_report
from ..pipelines.reports.clusters import cluster_report
from ..pipelines.reports.page import write_page
from .artifacts import RunArtifacts
from .tracking import download

REPORT_ARTIFACTS, CLUSTER_ARTIFACTS, LEADERBOARD_ARTIFACTS = "report", "clusters", "leaderboard"


def render_reports(client: MlflowClient, run_id: str, folder: Path) -> list[Path]:
    """Writes each page that the run has artifacts for."""
    pages = []
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        # This one comes first, so that the link report finds it.
        if artifacts := download(client, run_id, CLUSTER_ARTIFACTS, scratch):
            pages.append(write_cluster_report(artifacts, folder))
        if artifacts := download(client, run_id, REPORT_ARTIFACTS, scratch):
            pages.insert(0, write_report(artifacts, folder / PAGES["links"]))
        if artifacts := download(client, run_id, LEADERBOARD_ARTIFACTS, scratch):
            board, page = require_artifact(artifacts, "leaderboard"), folder / PAGES["leaderboard"]
            pages.append(write_leaderboard(board["entries"], page, board["winner"], board.get("flow_run_id")))
    return pages


def store_reports(client: MlflowClient, run_id: str, folder: Path) -> list[Path]:
    """In `folder`, and among the run's artifacts, where MLflow's UI shows them."""
    pages, artifacts = render_reports(client, run_id, folder), RunArtifacts(client, client.get_run(run_id))
    for page in pages:
        artifacts.upload_page(page)
    return pages


def write_cluster_report(clustering: Path, folder: Path) -> Path:
    return write_page(folder / PAGES["clusters"], cluster_report(clustering))

"""online-retail, replayed week by week through the gate; then a broken candidate and a rollback."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prefect.settings import PREFECT_API_URL, temporary_settings

from tidegraph import flows
from tidegraph.flows.base import wait_for_records
from tidegraph.storage.servers import PrefectServer
from tidegraph.storage.workspace import Workspace
from tidegraph.tasks.manual import promote

from .measure import print_table, timed

FIRST_CUT, WEEKS = date(2011, 1, 10), 8
SETTINGS = {
    "source": "CustomerID",
    "target": "StockCode",
    "time": "InvoiceDate",
    "graph": "bipartite",
    "where": "Quantity > 0",
    "horizon": "7d",
    "sample": 300,
    "cluster_reruns": 0,
}
SHORT_TRAINING = {"epochs": 2, "queries": 4000}
BROKEN = {"model": "tgn", "learning_rate": 1e-12, "epochs": 1}


def run(data: Path) -> None:
    """The runs share one process and one Prefect server, so their seconds leave out the start."""
    with TemporaryDirectory() as folder, PrefectServer(Path(folder, "prefect"), "run") as server:
        server.start()
        server.wait()
        header = ["Run", "Events", "Version", "Champion", "Live NDCG@10", "Cluster churn", "Seconds", "Gate"]
        with temporary_settings({PREFECT_API_URL: server.api_url}):
            print_table(header, _replay(data / "online-retail" / "by-day", Path(folder, "workspace")))
            wait_for_records()


def _replay(days: Path, workspace: Path) -> Iterator[list[Any]]:
    first_weights = b""
    for week in range(WEEKS):
        cut = FIRST_CUT + timedelta(weeks=week)
        logs = sorted(file for file in days.iterdir() if file.name < cut.isoformat())
        yield _row(cut, *timed(flows.run, logs, workspace, SETTINGS | SHORT_TRAINING))
        first_weights = first_weights or _weights(workspace)
    broken, seconds = timed(flows.run, [], workspace, SETTINGS | BROKEN)
    assert not broken["promoted"]
    yield _row("untrained TGN", broken, seconds)
    changed = _weights(workspace) != first_weights
    rolled_back, seconds = timed(promote, Workspace(workspace), 1)
    assert _weights(workspace) == first_weights
    outcome = "The first weights are back, byte for byte." if changed else "The first weights had never left."
    yield ["promote 1", "", "", rolled_back.champion, "", "", round(seconds), outcome]


def _row(name: object, result: dict[str, Any], seconds: float) -> list[Any]:
    watched = [result["monitoring"].get(measure) for measure in ("live_ndcg_at_10", "cluster_churn")]
    shown = ["" if value is None else f"{value:.3f}" for value in watched]
    return [
        name,
        result["events"],
        result["version"],
        result["champion"],
        *shown,
        round(seconds),
        result["reason"],
    ]


def _weights(workspace: Path) -> bytes:
    return next((workspace / "published").resolve().rglob("recommender/weights.safetensors")).read_bytes()

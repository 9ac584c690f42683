"""online-retail, replayed week by week through the gate; then a broken candidate and a rollback."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .commands import call
from .measure import print_table, timed

FIRST_CUT, WEEKS = date(2011, 1, 10), 8
SETTINGS = [
    "--source=CustomerID",
    "--target=StockCode",
    "--time=InvoiceDate",
    "--graph=bipartite",
    "--where=Quantity > 0",
    "--horizon=7d",
    "--set=cluster_reruns=0",
]
BROKEN = ["--model=tgn", "--set=learning_rate=1e-12", "--set=epochs=1"]


def run(data: Path) -> None:
    with TemporaryDirectory() as folder:
        header = ["Run", "Events", "Version", "Champion", "Live NDCG@10", "Cluster churn", "Seconds", "Gate"]
        print_table(header, _replay(data / "online-retail" / "by-day", Path(folder)))


def _replay(days: Path, workspace: Path) -> Iterator[list[Any]]:
    first_weights = b""
    for week in range(WEEKS):
        cut = FIRST_CUT + timedelta(weeks=week)
        logs = sorted(file for file in days.iterdir() if file.name < cut.isoformat())
        yield _row(cut, *timed(call, workspace, "run", *logs, *SETTINGS))
        first_weights = first_weights or _weights(workspace)
    broken, seconds = timed(call, workspace, "run", *SETTINGS, *BROKEN)
    assert not broken["promoted"]
    yield _row("untrained TGN", broken, seconds)
    changed = _weights(workspace) != first_weights
    rolled_back, seconds = timed(call, workspace, "promote", 1)
    assert _weights(workspace) == first_weights
    outcome = "The first weights are back, byte for byte." if changed else "The first weights had never left."
    yield ["promote 1", "", "", rolled_back["champion"], "", "", round(seconds), outcome]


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

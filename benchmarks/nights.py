"""Twelve nights of online-retail through the command line; then two bad exports and a rollback."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from tidegraph.storage.releases import require_release
from tidegraph.storage.workspace import Workspace

from .commands import call
from .measure import print_table, timed

NIGHTS = 12
FLAGS = [
    *("--source=CustomerID", "--target=StockCode", "--time=InvoiceDate", "--graph=bipartite"),
    *("--where=Quantity > 0", "--where=StockCode <> 'POST'", "--set=allow_seen=false"),
]
BROKEN_RULES = """SELECT count(*) AS n FROM recommendations WHERE target = 'POST'
                  OR (source, target) IN (SELECT (source, target) FROM events WHERE Quantity::INT > 0)"""


def run(data: Path) -> None:
    with TemporaryDirectory() as folder:
        header = ["Night", "Events", "Version", "Weights of", "Scored", "NDCG@10", "Live NDCG@10", "Seconds"]
        print_table(header, _nights(sorted((data / "online-retail/by-day").iterdir()), Path(folder)))


def _nights(days: list[Path], folder: Path) -> Iterator[list[Any]]:
    workspace, first = folder / "workspace", len(days) - NIGHTS + 1
    for night, logs in enumerate([days[:first], *([day] for day in days[first:])]):
        result, seconds = timed(call, workspace, "run", *logs, *([] if night else FLAGS))
        assert call(workspace, "sql", BROKEN_RULES)["rows"] == [{"n": 0}]
        scored, live = result["scored"], result["monitoring"].get("live_ndcg_at_10")
        yield [
            logs[-1].name[:10],
            *(result[name] for name in ("events", "champion", "weights_of")),
            "backtest" if scored["weights"] == "backtest" else f"version {scored['version']}",
            f"{result['metrics']['ndcg_at_10']:.3f}",
            "" if live is None else f"{live:.3f}",
            round(seconds),
        ]
        if not night:
            first_weights = _weights(workspace)
    log = pd.concat([pd.read_csv(day, dtype=str) for day in days], ignore_index=True)
    ids = log["CustomerID"]
    for name, spoiled in {
        "shuffled": ids.sample(frac=1, random_state=0).to_numpy(),
        "re-keyed": "9" + ids,
    }.items():
        log.assign(CustomerID=spoiled).to_csv(export := folder / f"{name}.csv", index=False)
        outcome, seconds = timed(_outcome, workspace, export)
        events = call(workspace, "ingest", "--undo")["events"]
        yield [f"A {name} export, then undo", events, outcome, "", "", "", "", round(seconds)]
    promoted, seconds = timed(call, workspace, "promote", 1)
    assert _weights(workspace) == first_weights
    yield ["promote 1", "", promoted["champion"], promoted["weights_of"], "", "", "", round(seconds)]


def _outcome(workspace: Path, export: Path) -> str:
    try:
        call(workspace, "run", export)
    except RuntimeError:
        return call(workspace, "status")["last_attempt"]["outcome"]
    return "published"


def _weights(workspace: Path) -> bytes:
    return (require_release(Workspace(workspace)).saved_model / "weights.safetensors").read_bytes()

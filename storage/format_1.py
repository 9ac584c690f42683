"""Releases of format 1, which remembered only the task and the filters, and had no checksums."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from safetensors import SafetensorError, safe_open

from ..pipelines.clock import Clock
from .tables import table_path

_TABLES = ("recommendations", "clusters", "embeddings", "metrics", "runs")
_SAVED_FILES = (
    "model.json",
    "nodes.parquet",
    *(f"{name}.safetensors" for name in ("weights", "history", "state")),
)


def migrated(release: dict[str, Any], saved_model: Path) -> dict[str, Any]:
    """The recipe is the champion's. Its weights never saw the latest events, so a training is due at once."""
    entries = [entry | {"trained": entry["action"] == "run"} for entry in release["entries"]]
    settings, clock = {"model": entries[-1]["champion_model"], "top_k": release["top_k"]}, Clock()
    with suppress(OSError, ValueError):  # `unreadable_files` names it
        saved = json.loads((saved_model / "model.json").read_bytes())
        settings, clock = settings | saved["settings"], Clock(**saved["schema"]["clock"])
    settings |= release["conditions"] | {"device": None}
    release |= {
        "entries": entries,
        "memory": {"settings": {name: value for name, value in settings.items() if value is not None}},
        "training_clock": {"newest": entries[-1]["as_of"], "events": 0},
    }
    for run in (entry for entry in entries if entry["trained"]):
        scores = {name: own for name, own in run["scores"].items() if name not in ("clusters", "monitor")}
        when = {"last": clock.written(run["as_of"]), "run_id": run["run_id"], "at": run["published_at"]}
        release["scored"] = {"weights": "backtest", "scores": scores} | when
    return release


def unreadable_files(release: Path) -> list[Path]:
    content = release / "model" / "data" / "content"
    expected = [
        release / "model" / "MLmodel",
        *(table_path(release, name) for name in _TABLES),
        *(content / "recommender" / name for name in _SAVED_FILES),
        *content.glob("clustering/*"),
    ]
    return [path for path in expected if not _opens(path)]


def _opens(path: Path) -> bool:
    readers = {
        ".json": lambda: json.loads(path.read_bytes()),
        ".parquet": lambda: pq.read_metadata(path),
        ".safetensors": lambda: safe_open(path, "np"),
    }
    with suppress(OSError, ValueError, SafetensorError):
        readers.get(path.suffix, path.stat)()
        return path.stat().st_size > 0
    return False

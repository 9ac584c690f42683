"""How fast TGN, JODIE and DyRep train beside PyG's TGN, all on the first 70% of uci."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.logs import read_log
from benchmarks.measure import isolated, print_table

ROUNDS = 3
CONTENDERS: dict[str, tuple[str, dict[str, Any]]] = {
    "TGN, neighbours_at=batch": ("tgn", {"neighbours_at": "batch"}),
    "JODIE": ("jodie", {}),
    "DyRep": ("dyrep", {}),
    "TGN, neighbours_at=event": ("tgn", {"neighbours_at": "event"}),
    "JODIE, t_batch=true": ("jodie", {"t_batch": True}),
}


def let_pyg_import() -> None:
    """torch 2.16 has no `torch.jit.script`, which PyG 2.8 calls on import for layers that its TGN does not use."""
    import torch

    vars(torch.jit).setdefault("script", lambda unchanged: unchanged)


def pyg_events_per_second(data: Path) -> float:
    from benchmarks.peers.pyg_tgn import yardstick

    let_pyg_import()
    return yardstick(data)


def events_per_second(prepared: Path, model: str, own: dict[str, Any]) -> float:
    """In the faster of two epochs, as for the yardstick."""
    from tidegraph.pipelines.graph import Dataset
    from tidegraph.pipelines.models import model_class, model_settings
    from tidegraph.pipelines.training import train

    dataset = Dataset.load(prepared)
    settings = model_settings(
        model, {"pair_history": False, "epochs": 2, "validation": 0, "device": "cpu"} | own
    )
    _, training = train(model_class(model), settings, dataset, heads=False)
    return dataset.train_stop / min(epoch.seconds for epoch in training.epochs)


def run(data: Path) -> None:
    """Each contender runs in a process of its own, in turn, so that a slow minute falls on all alike."""
    from tidegraph.pipelines.prepare import prepare

    events = read_log(data, "uci")
    with TemporaryDirectory() as folder:
        prepare(events[: round(0.7 * len(events))]).save(Path(folder))
        jobs = {"PyG's TGN": (pyg_events_per_second, data)} | {
            name: (events_per_second, Path(folder), *contender) for name, contender in CONTENDERS.items()
        }
        rates, peaks = np.array([[isolated(*job) for job in jobs.values()] for _ in range(ROUNDS)]).T
    medians = np.median(rates, 1)
    print_table(
        ["uci", "Training events/s", "× PyG", "× PyG by round", "Peak MB"],
        (
            [
                name,
                f"{rate:,.0f}",
                f"{rate / medians[0]:.1f}",
                ", ".join(map("{:.1f}".format, own)),
                f"{peak:.0f}",
            ]
            for name, rate, own, peak in zip(
                jobs, medians, rates / rates[0], np.median(peaks, 1), strict=True
            )
        ),
    )

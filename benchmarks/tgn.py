"""TGN's speed and memory beside PyG's, and its AP under DyGLib's protocol."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.logs import read_log
from benchmarks.measure import isolated, print_table

ROUNDS = 3


def events_per_second(prepared: Path, neighbours_at: str) -> float:
    from tidegraph.pipelines.graph import Dataset
    from tidegraph.pipelines.models.tgn import TGN, TGNSettings
    from tidegraph.pipelines.training import train

    dataset = Dataset.load(prepared)
    settings = TGNSettings(epochs=2, validation=0, neighbours_at=neighbours_at, device="cpu")
    _, training = train(TGN, settings, dataset, heads=False)
    return dataset.train_stop / min(epoch.seconds for epoch in training.epochs)


def speed(data: Path) -> None:
    """Each contender runs in a process of its own, in turn, so that a slow minute falls on all alike."""
    from benchmarks.peers.pyg_tgn import yardstick
    from tidegraph.pipelines.prepare import prepare

    events = read_log(data, "uci")
    with TemporaryDirectory() as folder:
        prepare(events[: round(0.7 * len(events))]).save(Path(folder))
        jobs = {"PyG's TGN": (yardstick, data)} | {
            f"neighbours_at={at}": (events_per_second, Path(folder), at) for at in ("batch", "event")
        }
        medians = np.median([[isolated(*job) for job in jobs.values()] for _ in range(ROUNDS)], 0)
    rows = zip(jobs, medians, strict=True)
    print_table(
        ["uci", "Training events/s", "× PyG", "Peak MB"],
        (
            [name, f"{rate:,.0f}", f"{rate / medians[0, 0]:.1f}", f"{memory:.0f}"]
            for name, (rate, memory) in rows
        ),
    )


def quality(data: Path) -> None:
    from benchmarks.protocols import SEEDS, dyglib_ap, fit_published, spread

    def row(name: str, pair_history: bool) -> list[str]:
        events = read_log(data, name)
        scores = [
            dyglib_ap(*fit_published(events, "tgn", True, seed=seed, pair_history=pair_history), seed)
            for seed in SEEDS
        ]
        return [name, str(pair_history).lower(), *(spread(column, 1) for column in np.transpose(scores))]

    rows = (row(name, pair_history) for name in ("uci", "enron") for pair_history in (True, False))
    print_table(["Log", "pair_history", "AP, random", "AP, historical"], rows)


def run(data: Path) -> None:
    speed(data)
    quality(data)

"""python -m benchmarks.gpu runs the tests of the GPU path, then times every model beside PyG's TGN.

It works from a checkout in which nothing is installed, so tidegraph's parts are imported only once they can be found.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

import tidegraph
from benchmarks.measure import print_table, timed
from benchmarks.paper_speed import let_pyg_import
from benchmarks.peers.pyg_tgn import events_per_second

if TYPE_CHECKING:
    from tidegraph.pipelines.graph import Dataset

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "tests/pipelines/models/test_devices.py"
EVENTS, EPOCHS, FEWEST_EVENTS = 100_000, 2, 1000
LARGE_BATCHES = {"batch_size": 1000, "learning_rate": 0.003}
TGN_VARIANTS: list[dict[str, Any]] = [
    {"neighbours_at": "batch"},
    LARGE_BATCHES,
    LARGE_BATCHES | {"neighbours_at": "batch"},
]


def rows(dataset: "Dataset", device: str) -> Iterator[list[str]]:
    """The faster epoch counts, since the first one compiles. Each ends by waiting for the device."""
    from tidegraph.pipelines.models import MODELS, model_class, model_settings
    from tidegraph.pipelines.models.attention import AttentionEncoder, AttentionSettings
    from tidegraph.pipelines.training import train

    log = dataset.history.log[: dataset.train_stop]
    seconds = (log.time - log.time[0]) // 10**9
    let_pyg_import()
    peer, whole = timed(events_per_second, log.ends, seconds, EPOCHS, device)
    yield ["PyG's TGN", f"{peer:,.0f}", "1.0", f"{whole:.1f}", ""]
    shared = {"device": device, "epochs": EPOCHS, "train_events": len(log)}
    for name, own in [*((name, {}) for name in MODELS), *(("tgn", own) for own in TGN_VARIANTS)]:
        settings = model_settings(name, shared | own)
        (_, training), whole = timed(train, model_class(name), settings, dataset, heads=False)
        rate = len(log) / min(epoch.seconds for epoch in training.epochs)
        score = training.epochs[training.best_epoch - 1].validation
        yield [
            " ".join([name, *(f"{key}={value}" for key, value in own.items())]),
            f"{rate:,.0f}",
            f"{rate / peer:.1f}",
            f"{whole:.1f}",
            "" if score is None else f"{score:.3f} {training.measure}",
        ]
    settings, unvalidated = AttentionSettings.parse(shared), replace(dataset, validation_stop=len(log))
    (_, training), whole = timed(train, AttentionEncoder, settings, unvalidated, heads=False)
    rate = len(log) / min(epoch.seconds for epoch in training.epochs)
    yield ["The ranker's encoder", f"{rate:,.0f}", f"{rate / peer:.1f}", f"{whole:.1f}", ""]


def time_models(device: str, events: int = EVENTS, folder: Path | None = None) -> None:
    from benchmarks.generated import generated_dataset
    from tidegraph.pipelines.graph import Dataset

    dataset = Dataset.load(folder) if folder else generated_dataset(events)
    hardware = "the CPU" if device == "cpu" else torch.cuda.get_device_name()
    print(f"\n{dataset.train_stop:,} training events on {hardware}, torch {torch.__version__}\n")
    header = ["Model", "Training events/s", "× PyG", f"Seconds for {EPOCHS} epochs and set-up", "Validation"]
    print_table(header, rows(dataset, device))


def run(data: Path) -> None:
    if torch.cuda.is_available():
        time_models("cuda")
    else:
        print("torch finds no CUDA GPU, so nothing is timed.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    log = parser.add_mutually_exclusive_group()
    log.add_argument("--events", type=int, default=EVENTS, help="in the generated log")
    log.add_argument("--dataset", type=Path, help="a folder written by Dataset.save, to time instead")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU. Install a CUDA build of torch, or give --device cpu.")
    if arguments.events < FEWEST_EVENTS:
        parser.error(f"--events must be at least {FEWEST_EVENTS}.")
    if arguments.dataset and not (arguments.dataset / "dataset.json").is_file():
        parser.error(f"{arguments.dataset} has no dataset.json. Give a folder written by Dataset.save.")
    if find_spec("tidegraph.pipelines") is None:
        tidegraph.__path__.append(str(ROOT))

    import pytest

    # The suite's fixtures need servers and a browser, which these tests do without.
    options = [
        "-q",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        *["-k", "not cuda"] * (arguments.device == "cpu"),
    ]
    failed = pytest.main([str(TESTS), *options])
    time_models(arguments.device, arguments.events, arguments.dataset)
    if failed:
        print("Tests failed, so these timings may be of wrong results.", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

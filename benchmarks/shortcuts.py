"""What a cap on an epoch's events, and larger batches, cost in accuracy on the validation events of uci."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gpu import LARGE_BATCHES
from benchmarks.logs import read_log
from benchmarks.measure import print_table
from tidegraph.pipelines.graph import Dataset
from tidegraph.pipelines.models import model_class, model_settings
from tidegraph.pipelines.recommending import prepare_for
from tidegraph.pipelines.training import train

CAP = {"train_events": 10_000}


def validation_ap(dataset: Dataset, name: str, settings: dict[str, Any]) -> str:
    """From the state that has observed every event, whatever training saw."""
    model, _ = train(model_class(name), model_settings(name, {"epochs": 8} | settings), dataset, heads=False)
    model.settings = model.settings.model_copy(update={"train_events": dataset.train_stop})
    objective = model.objective(dataset.train_stop, np.random.default_rng(0))
    return f"{100 * objective.validate(np.random.default_rng(0)):.1f}"


def run(data: Path) -> None:
    dataset = prepare_for(read_log(data, "uci"), model_settings("tgn", {}), test=0.15)
    print_table(
        ["Model", f"All {dataset.train_stop:,} training events", "train_events=10000"],
        (
            [name, *(validation_ap(dataset, name, own) for own in ({}, CAP))]
            for name in ("tgn", "jodie", "dyrep")
        ),
    )
    print_table(["TGN", "AP"], [[LARGE_BATCHES, validation_ap(dataset, "tgn", LARGE_BATCHES)]])

"""DyRep's ranking and predicted times on github."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.logs import read_log
from benchmarks.measure import print_table
from benchmarks.protocols import PAPERS_FORM, fit_early_stopped, ranks_among_all

TRAINING_EVENTS = 11_632


def scores(data: Path, **settings: Any) -> list[str]:
    """Both ends of each later communication event are ranked among all nodes."""
    events, follows = read_log(data, "github", kind="kind"), data / "github" / "initial_follows_2011_2012.csv"
    model = fit_early_stopped(
        events[:TRAINING_EVENTS], "dyrep", associations=follows, device="cpu", **PAPERS_FORM | settings
    )
    model.observe(events[TRAINING_EVENTS:])
    later = np.flatnonzero(events.table["kind"].to_numpy() == "communication")
    later = later[later >= TRAINING_EVENTS]
    ranks = ranks_among_all(model, (2 * later[:, None] + np.arange(2)).ravel())
    errors = [f"{own['time_error']:.2f}" for own in model.model.time_errors(2 * later).values()]
    return [f"{ranks.mean():.1f}", f"{np.mean(ranks <= 10):.3f}", *errors]


def run(data: Path) -> None:
    variants = {"defaults": {}, "static_dimensions=0": {"static_dimensions": 0}}
    print_table(
        ["github", "Mean rank", "Hits@10", "Time error, hours", "Median gap's error"],
        ([name, *scores(data, **settings)] for name, settings in variants.items()),
    )

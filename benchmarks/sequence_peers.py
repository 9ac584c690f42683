"""The ranker beside PCTM and SASRec, on each user's last item.

PCTM's settings are chosen on the items before the last. SASRec is given its best epoch and setting on the test itself.
"""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.catalogue_tasks import Task, beauty, movielens
from benchmarks.measure import print_table, timed
from benchmarks.peers import pctm, sasrec
from benchmarks.protocols import SEEDS

TIMES_OURS = 5  # how much longer than the ranker's fit SASRec may train, with each setting
SASREC: dict[str, list[dict[str, Any]]] = {
    "movielens": [
        {"max_len": 10, "learning_rate": 0.003, "dropout": 0.2},
        {"max_len": 20, "learning_rate": 0.003, "dropout": 0.4},
    ],
    "amazon-beauty": [{"max_len": 10, "learning_rate": 0.003, "dropout": 0.5}],
}


def row(name: str, validation: Task, test: Task, seeds: tuple[int, ...]) -> list[str]:
    fits = [timed(test.fit, seed=seed) for seed in seeds]
    ours, seconds = np.mean([(test.score(model), seconds) for model, seconds in fits], 0)
    curves = [sasrec.curve(test, TIMES_OURS * seconds, **settings) for settings in SASREC[name]]
    best, reached = max((score, spent) for curve in curves for spent, score in curve)
    trained = max(curve[-1][0] for curve in curves)
    peers = [f"{pctm.tuned(validation, test):.4f}", f"{best:.4f}", f"{reached:.0f} of {trained:.0f}"]
    return [name, f"{ours:.4f}", f"{seconds:.0f}", *peers]


def run(data: Path) -> None:
    tasks = ("movielens", movielens, SEEDS), ("amazon-beauty", beauty, SEEDS[:1])
    print_table(
        ["Log", "Ranker", "Fit, s", "PCTM", "SASRec", "SASRec's best, s"],
        (row(name, task(data, 1), task(data, 0), seeds) for name, task, seeds in tasks),
    )

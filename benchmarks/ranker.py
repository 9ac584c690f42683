"""The ranker's AP and MRR under the published protocols."""

from pathlib import Path

import numpy as np

from benchmarks.logs import read_log
from benchmarks.measure import print_table
from benchmarks.protocols import SEEDS, dyglib_ap, fit_published, spread, tgb_mrr

RANKED_EVENTS = 10_000


def row(data: Path, name: str) -> list[str]:
    events = read_log(data, name)
    mrr = [tgb_mrr(*fit_published(events, "ranker", False, seed=seed), RANKED_EVENTS) for seed in SEEDS]
    aps = np.array([dyglib_ap(*fit_published(events, "ranker", True, seed=seed), seed) for seed in SEEDS])
    return [name, spread(aps[:, 0], 2), spread(aps[:, 1], 1), spread(mrr, 4)]


def run(data: Path) -> None:
    logs = ("uci", "enron", "wikipedia", "bitcoin-otc")
    print_table(["Log", "AP, random", "AP, historical", "MRR"], (row(data, name) for name in logs))

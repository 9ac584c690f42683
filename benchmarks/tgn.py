"""TGN's AP under DyGLib's protocol."""

from pathlib import Path

import numpy as np

from benchmarks.logs import read_log
from benchmarks.measure import print_table
from benchmarks.protocols import SEEDS, dyglib_ap, fit_published, spread


def run(data: Path) -> None:
    def row(name: str, pair_history: bool) -> list[str]:
        events = read_log(data, name)
        scores = [
            dyglib_ap(*fit_published(events, "tgn", True, seed=seed, pair_history=pair_history), seed)
            for seed in SEEDS
        ]
        return [name, str(pair_history).lower(), *(spread(column, 1) for column in np.transpose(scores))]

    rows = (row(name, pair_history) for name in ("uci", "enron") for pair_history in (True, False))
    print_table(["Log", "pair_history", "AP, random", "AP, historical"], rows)

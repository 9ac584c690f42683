"""cornac's SASRec, scored after every epoch."""

from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.catalogue_tasks import Sequences, Task

COMMON = {"embedding_dim": 64, "n_sample": 512, "n_epochs": 200, "seed": 0}


def curve(task: Task, seconds: float, **settings: Any) -> list[tuple[float, float]]:
    """The seconds of training and the score after each epoch, up to the first that ends after `seconds`."""
    from cornac.data import SequentialDataset
    from cornac.models import SASRec

    sequences, points = Sequences(task), [(0.0, 0.0)]
    rows = list(
        zip(sequences.user.tolist(), sequences.item.tolist(), range(len(sequences.item)), strict=True)
    )
    events = SequentialDataset.build(rows, fmt="SIT", seed=0)
    numbers = np.array([events.iid_map[item] for item in range(sequences.items)])
    histories = np.split(numbers[sequences.item], np.bincount(sequences.user).cumsum()[:-1])

    class Watched(SASRec):
        def early_stop(self, *_: Any, **__: Any) -> bool:
            nonlocal started
            spent = points[-1][0] + perf_counter() - started
            points.append((spent, sequences.score(self.scores_of)))
            started = perf_counter()
            return spent >= seconds

        def scores_of(self, users: np.ndarray) -> np.ndarray:
            return np.asarray(self.score_batch(users, [histories[user] for user in users]))[:, numbers]

    started = perf_counter()
    Watched(**COMMON | settings).fit(events)
    return points[1:]

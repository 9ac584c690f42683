"""The ranker under the protocols of sequential, basket and session recommenders."""

from pathlib import Path

from benchmarks.catalogue_tasks import TASKS
from benchmarks.measure import print_table
from benchmarks.protocols import SEEDS, spread

METRICS = {"ndcg": "NDCG@10", "recall": "Recall@10", "mrr": "MRR"}


def row(data: Path, name: str) -> list[str]:
    task, scores, with_encoder = TASKS[name](data, 0), [], 0
    for seed in SEEDS:
        model = task.fit(seed=seed)
        scores.append(task.score(model))
        with_encoder += model.training.choices["encoder"] != "none"
    return [name, METRICS[task.metric], spread(scores, 4), f"{with_encoder} of {len(SEEDS)}"]


def run(data: Path) -> None:
    print_table(["Task", "Metric", "Ranker", "Seeds with the encoder"], (row(data, name) for name in TASKS))

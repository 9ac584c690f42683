"""Related targets and strangers' baskets beside item-kNN, by what the source picked next after 85% of a log.

`python -m benchmarks.related DATA` cuts earlier, which is for choosing settings.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.catalogue_tasks import K, Sequences, Task, beauty_items, by_time
from benchmarks.logs import read_log
from benchmarks.measure import print_table
from tidegraph.pipelines.metrics import ndcg

CASES, LONGEST_BASKET = 4000, 5
NEIGHBOURS = (50, 500)
Case = tuple[list[str], str]  # a source's latest picks, oldest first, and its next


def cases_of(task: Task, longest: int) -> list[Case]:
    """Picks at one time have no order, so the next is always a later one. All were known before the cut."""
    known, cases = set(task.earlier.table["target"].to_pylist()), []
    later = task.later.table.select(["source", "target", "time"]).to_pandas()
    for _, own in later[later["target"].isin(known)].groupby("source"):
        targets, stops = own["target"].tolist(), own["time"].searchsorted(own["time"])
        for target, stop in zip(targets, stops, strict=True):
            if (picks := targets[:stop][-longest:]) and target not in picks:
                cases.append((picks, target))
    return [cases[row] for row in np.random.default_rng(0).permutation(len(cases))[:CASES]]


def score(lists: list[list[str]], cases: list[Case]) -> float:
    hits = np.zeros((len(cases), K), bool)
    for row, own, (_, target) in zip(hits, lists, cases, strict=True):
        row[: len(own)] = [each == target for each in own]
    return float(ndcg(hits, np.ones(len(cases), int)).mean())


def item_knn(task: Task, cases: list[Case]) -> float:
    """The best of several neighbourhood sizes and, for baskets, of equal and of fading weights."""
    from implicit.nearest_neighbours import CosineRecommender

    log, scores = Sequences(task), []
    picked = sparse.csr_matrix((np.ones(len(log.user)), (log.user, log.item))).log1p().tocsr()
    for neighbours in NEIGHBOURS:
        peer = CosineRecommender(K=neighbours)
        peer.fit(picked, show_progress=False)
        for fading in (1.0, 0.6):
            lists = []
            for picks, _ in cases:
                own = log.item_ids.get_indexer(picks)
                values = peer.similarity[own].T @ fading ** np.arange(len(own))[::-1]
                values[own] = -1
                best = np.argpartition(-values, K)[:K]
                lists.append(log.item_ids[best[np.argsort(-values[best])]].tolist())
            scores.append(score(lists, cases))
    return max(scores)


def tasks(data: Path, held_back: int) -> Iterator[tuple[str, Task]]:
    for name, log, table in (
        ("yoochoose", "yoochoose", {}),
        ("amazon-beauty", "amazon-beauty", {}),
        ("amazon-beauty, with its item table", "amazon-beauty", beauty_items(data)),
    ):
        yield name, by_time(read_log(data, log, **table), held_back, {"horizon": 0})


def row(name: str, task: Task) -> list[str]:
    model, pairs, baskets = task.fit(), cases_of(task, 1), cases_of(task, LONGEST_BASKET)
    table: pd.DataFrame = model.related([last for (last,), _ in pairs], K).to_pandas()
    related = table.groupby("target")["related"].agg(list)
    figures = [
        score([related[last] for (last,), _ in pairs], pairs),
        item_knn(task, pairs),
        score([model.recommend(basket=picks)["target"].to_pylist() for picks, _ in baskets], baskets),
        item_knn(task, baskets),
    ]
    return [name, *(f"{figure:.4f}" for figure in figures)]


def run(data: Path, held_back: int = 0) -> None:
    header = [f"NDCG@{K}", "Related", "Item-kNN", "Basket", "Item-kNN"]
    print_table(header, (row(name, task) for name, task in tasks(data, held_back)))


if __name__ == "__main__":
    run(Path(sys.argv[1]), held_back=1)

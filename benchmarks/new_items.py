"""How well the ranker places items that have no events, beside TF-IDF of the same text."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import tidegraph
from benchmarks.catalogue_tasks import beauty_items, by_time
from benchmarks.logs import read_log
from benchmarks.measure import print_table
from benchmarks.protocols import SEEDS, spread
from tidegraph.pipelines.metrics import mean_rank

HIDDEN = 500
DECAYS = (1.0, 0.9, 0.7)  # of the weight of each earlier purchase; TF-IDF gets the best


def mrr(scores: np.ndarray, true: np.ndarray) -> float:
    ranks = [mean_rank(row[own], np.delete(row, own)) for row, own in zip(scores, true, strict=True)]
    return float(np.mean(np.reciprocal(ranks)))


def tf_idf(
    items: pd.DataFrame, past: pd.DataFrame, buyers: pd.Series, hidden: pd.Index, decay: float
) -> np.ndarray:
    codes = items["attribute_ids"].str.replace(r"(\d+)", r"attribute\1", regex=True)
    vectors = TfidfVectorizer().fit_transform(items["title"].fillna("") + " " + codes)
    users, names = pd.factorize(past["source"])
    weights = decay ** past.groupby("source").cumcount(ascending=False)
    bought = sparse.csr_array(
        (weights, (users, items.index.get_indexer(past["target"]))), (len(names), len(items))
    )
    return (
        bought[names.get_indexer(buyers)] @ vectors @ vectors[items.index.get_indexer(hidden)].T
    ).toarray()


def trial(data: Path, seed: int, held_back: int = 0) -> tuple[float, float]:
    """The later buyers are those of the events after the cut who have an earlier event."""
    items = pd.read_csv(beauty_items(data)["nodes"], dtype=str, index_col="item")
    hidden = items.sample(HIDDEN, random_state=seed).index
    task = by_time(read_log(data, "amazon-beauty", **beauty_items(data)), held_back, {"horizon": 0})
    past, later = (
        events.table.select(["source", "target"]).to_pandas() for events in (task.earlier, task.later)
    )
    kept = ~past["target"].isin(hidden).to_numpy()
    model = tidegraph.fit(replace(task.earlier, table=task.earlier.table.filter(kept)), seed=seed)
    later = later[later["target"].isin(hidden) & later["source"].isin(past["source"][kept])]
    true = hidden.get_indexer(later["target"])
    scores = model.score(later["source"].repeat(HIDDEN), np.tile(hidden, len(later))).reshape(-1, HIDDEN)
    by_text = max(mrr(tf_idf(items, past[kept], later["source"], hidden, decay), true) for decay in DECAYS)
    return mrr(scores, true), by_text


def run(data: Path) -> None:
    results = np.array([trial(data, seed) for seed in SEEDS])
    print_table(["Ranker", "TF-IDF"], [[spread(column, 3) for column in results.T]])

"""Training from the previous run's weights against training from scratch, on a log that grows by 5% a run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tidegraph.pipelines.evaluation.evaluate import evaluate_from
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.recommending import fit_prepared, prepare_for
from tidegraph.pipelines.recommending.reuse import can_start_from

from .logs import read_log
from .measure import print_table

CASES = [("ranker", "uci"), ("tgn", "uci")]
SIZES = (8000, 8400, 8800)


def run(data: Path) -> None:
    header = ["Model", "Log", "Start", "Epochs", "MRR", "NDCG@10"]
    print_table(header, (row for name, log in CASES for row in _rows(data, name, log)))


def _rows(data: Path, name: str, log: str) -> Iterator[list[Any]]:
    events, settings = read_log(data, log), model_settings(name, {})
    first, *later = (prepare_for(events[:size], settings, test=0.15) for size in SIZES)
    champion = fit_prepared(first, name, settings)
    measured: dict[str, list[list[float]]] = {"cold": [], "warm": []}
    for dataset in later:
        assert can_start_from(champion, name, settings, dataset)
        for start, weights in (("cold", None), ("warm", champion.model.state_dict())):
            champion = fit_prepared(dataset, name, settings, start_from=weights)
            metrics = evaluate_from(
                champion.model, champion.eligibility, dataset.validation_stop, 1000
            ).metrics
            measured[start].append([len(champion.training.epochs), metrics["mrr"], metrics["ndcg_at_10"]])
    for start, runs in measured.items():
        epochs, mrr, ndcg = np.mean(runs, 0)
        yield [name, log, start, f"{epochs:.1f}", f"{mrr:.3f}", f"{ndcg:.3f}"]

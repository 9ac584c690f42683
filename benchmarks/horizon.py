"""The ranker's NDCG@10 over a horizon, beside the baselines and `implicit`, from one cut-off at 85% of a log."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.logs import read_log
from benchmarks.measure import print_table
from benchmarks.peers.implicit_models import Refitted, als, item_knn
from benchmarks.protocols import SEEDS, spread
from tidegraph.pipelines.evaluation.baselines import baselines
from tidegraph.pipelines.evaluation.horizon import judge_horizon
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.recommending import Policy, fit_prepared, prepare_for

# The task on each log. Nobody rates a film twice, and few rate any in a week of MovieLens.
TASKS: dict[str, dict[str, Any]] = {
    "online-retail": {"horizon": "14d"},
    "movietweetings": {"horizon": "7d", "allow_seen": False},
    "movielens": {"horizon": "180d", "allow_seen": False},
    "mathoverflow": {"horizon": "7d"},
}


def row(data: Path, name: str) -> list[str]:
    settings = [model_settings("ranker", TASKS[name] | {"seed": seed}) for seed in SEEDS]
    dataset = prepare_for(read_log(data, name), settings[0], test=0.15)
    history, cut = dataset.history, int(dataset.history.log.time[dataset.validation_stop])

    def ndcg(scorers: dict[str, Any]) -> dict[str, float]:
        policy = Policy.of(fitted.model, fitted.eligibility)
        judged = judge_horizon(
            scorers, policy, [cut], fitted.model.horizon, len(history), np.random.default_rng(0)
        )
        return {scorer: metrics["ndcg_at_10"] for scorer, metrics in judged.metrics().items()}

    ours = []
    for chosen in settings:
        fitted = fit_prepared(dataset, "ranker", chosen)
        ours.append(ndcg({"model": fitted.model})["model"])
    rules = ndcg(baselines(history, dataset.schema, fitted.model.horizon))
    peers = ndcg({fit.__name__: Refitted(fit, history) for fit in (als, item_knn)})
    best = max(rules, key=rules.__getitem__)
    lead = np.mean(ours) / max(rules[best], *peers.values())
    others = [f"{rules[best]:.3f} ({best})", *(f"{score:.3f}" for score in peers.values())]
    return [name, TASKS[name]["horizon"], spread(ours, 3), *others, f"{lead:.2f}"]


def run(data: Path) -> None:
    header = ["Log", "Horizon", "Ranker", "Best baseline", "ALS", "Item-kNN", "× the best other"]
    print_table(header, (row(data, name) for name in TASKS))

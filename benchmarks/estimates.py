"""Estimated ranks beside exact ones, for the same events of logs with many targets."""

from pathlib import Path

import numpy as np

from benchmarks.logs import read_log
from benchmarks.measure import print_table, timed
from tidegraph.pipelines.evaluation.next_event import queries_from
from tidegraph.pipelines.evaluation.ranks import estimate_ranks, rank_true_targets
from tidegraph.pipelines.graph.arrays import sample
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.recommending import Policy, fit_prepared, prepare_for

LOGS, EVENTS = ("mathoverflow", "amazon-beauty"), 1000


def row(data: Path, name: str) -> list[str]:
    settings, rng = model_settings("ranker", {"horizon": 0}).abridged(), np.random.default_rng(0)
    dataset = prepare_for(read_log(data, name), settings, test=0.15)
    fitted = fit_prepared(dataset, "ranker", settings, heads=False)
    policy, scorers = Policy.of(fitted.model, fitted.eligibility), {"model": fitted.model}
    slots = sample(queries_from(policy, dataset.validation_stop, rng)[1], EVENTS, rng)
    results = (
        timed(rank_true_targets, scorers, policy, slots),
        timed(estimate_ranks, scorers, policy, slots, rng),
    )
    means = [f"{np.mean(1 / ranks['model']):.4f}" for ranks, _ in results]
    return [
        name,
        f"{len(policy.targets(len(dataset.history))):,}",
        *means,
        f"{results[0][1] / results[1][1]:.1f}",
    ]


def run(data: Path) -> None:
    print_table(["Log", "Targets", "Exact MRR", "Estimated", "× as fast"], (row(data, name) for name in LOGS))

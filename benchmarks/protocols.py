"""The protocols behind published figures, on top of tidegraph's own sampler and ranking."""

from dataclasses import replace
from typing import Any

import numpy as np

import tidegraph
from tidegraph.pipelines.evaluation.ranks import rank_true_targets
from tidegraph.pipelines.graph import NegativeSampler
from tidegraph.pipelines.graph.arrays import sample
from tidegraph.pipelines.graph.negatives import historical_pairs
from tidegraph.pipelines.metrics import average_precision
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.recommending import Policy, fit_prepared, prepare_for

SEEDS = (0, 1, 2)
DYGLIB_BATCH = 200
PAPERS_FORM = {"pair_history": False}


def quantile_stops(events: tidegraph.Events) -> tuple[int, int]:
    """Where training and validation end: at the 70% and 85% quantiles of time."""
    times = events.table["time"].to_numpy()
    return tuple(np.searchsorted(times, np.quantile(times, [0.7, 0.85], method="lower"), "right").tolist())


def fit_published(
    events: tidegraph.Events, model: str, hide_nodes: bool, **settings: Any
) -> tuple[tidegraph.Recommender, int]:
    """A model that has observed the whole log but learned from its first 70% alone, and where the test starts.

    With `hide_nodes`, as in DyGLib, the training events of a tenth of the nodes are left out.
    """
    train_stop, test_start = quantile_stops(events)
    keep = np.arange(len(events)) < test_start
    if hide_nodes:
        ends = prepare(events).history.log.ends
        hidden = sample(np.unique(ends[train_stop:]), int(ends.max()) // 10, np.random.default_rng(2020))
        keep[:train_stop] = ~np.isin(ends[:train_stop], hidden).any(1)
    known = replace(events, table=events.table.filter(keep))
    share = (test_start - train_stop) / len(known)
    return fit_early_stopped(known, model, validation=share, allow_self=True, **settings).replay(
        events
    ), test_start


def fit_early_stopped(events: tidegraph.Events, model: str, **settings: Any) -> tidegraph.Recommender:
    """Unlike `tidegraph.fit`, it never trains on the validation events."""
    chosen = model_settings(model, settings)
    return fit_prepared(prepare_for(events, chosen), model, chosen)


def dyglib_ap(recommender: tidegraph.Recommender, start: int, seed: int) -> tuple[float, float]:
    """AP × 100 against random and against historical negatives, averaged over batches of 200."""
    model, log, rng = recommender.model, recommender.model.history.log, np.random.default_rng(seed)
    test = log[start:]
    random = NegativeSampler(log.target).sample(len(test), rng)
    true, against_random = model.score(test.source, np.column_stack([test.target, random]), test.time).T
    batch_starts = np.arange(len(test)) // DYGLIB_BATCH * DYGLIB_BATCH
    first, last = test.time[batch_starts], test.time[np.minimum(batch_starts + DYGLIB_BATCH, len(test)) - 1]
    firsts = model.history.first_of_pair(undirected=False)
    earlier = historical_pairs(log, firsts, log.position(first), log.position(last + 1), rng)
    against_earlier = model.score(earlier[:, 0], earlier[:, 1:], test.time)[:, 0]
    batches = [slice(row, row + DYGLIB_BATCH) for row in np.unique(batch_starts)]
    return tuple(
        100 * float(np.mean([average_precision(true[rows], negatives[rows]) for rows in batches]))
        for negatives in (against_random, against_earlier)
    )


def tgb_mrr(recommender: tidegraph.Recommender, start: int, most: int) -> float:
    """Against every target of the log, seen yet or not, on at most `most` test events."""
    slots = 2 * sample(np.arange(start, len(recommender.model.history)), most, np.random.default_rng(0))
    return float(np.mean(1 / ranks_among_all(recommender, slots)))


def ranks_among_all(recommender: tidegraph.Recommender, slots: np.ndarray) -> np.ndarray:
    model, log = recommender.model, recommender.model.history.log
    policy = Policy.of(model, recommender.eligibility)
    among = np.unique(log.slot_nodes if model.schema.undirected else log.target)
    return rank_true_targets({"model": model}, policy, slots, among)["model"]


def spread(values: list[float] | np.ndarray, digits: int) -> str:
    return f"{np.mean(values):.{digits}f} ± {np.std(values):.{digits}f}"

"""The term that the papers' models share, and their vectors for nodes that training never saw."""

from functools import cache

import numpy as np
import pytest

import tidegraph
from benchmarks.planted import ABSENT, planted_log
from tests.support import events_of

QUICK = {"epochs": 1, "dimensions": 16, "device": "cpu", "horizon": 100}


@cache
def passing_fashions():
    """Most pick one of the three newest targets, none of which training sees for long. Some keep to their own."""
    rng = np.random.default_rng(0)
    sources = rng.integers(40, size=1500)
    targets = np.where(sources < 10, sources, 100 + np.arange(1500) // 150 + rng.integers(3, size=1500))
    events = events_of(zip(sources.tolist(), targets.tolist(), range(1500), strict=True), "bipartite")
    return events[:1000], events[1000:]


@cache
def fitted(**settings):
    return tidegraph.fit(passing_fashions()[0], "tgc", **QUICK | settings)


def test_the_term_follows_habits_and_fashions_that_the_papers_form_misses():
    whole, bare = (
        tidegraph.evaluate(model, passing_fashions()[1], sample=300)
        for model in (fitted(), fitted(pair_history=False))
    )
    for metric in ("mrr", "ndcg_at_10"):
        assert whole.metrics[metric] > max(rule[metric] for rule in whole.baselines.values())
        assert whole.metrics[metric] > bare.metrics[metric]
        assert f"{metric}_without_embeddings" in whole.metrics.keys() - bare.metrics.keys()


def test_only_the_term_knows_the_horizon():
    def orders_differ(model):
        ahead, now = (model.recommend(k=5, horizon=horizon)["target"] for horizon in (100, 0))
        return ahead != now

    assert orders_differ(fitted()) and not orders_differ(fitted(pair_history=False))


def test_embeddings_get_the_credit_for_communities_that_no_count_shows():
    events = planted_log([(np.arange(300) % 10, 3500)], loyalty=1)
    model = tidegraph.fit(events[:3000], "tgc", **QUICK | {"horizon": 0})
    metrics = tidegraph.evaluate(model, events[3000:], sample=300).metrics
    assert metrics["mrr"] > 1.1 * metrics["mrr_without_embeddings"]


@pytest.mark.parametrize("name", ["jodie", "dyrep", "dysat"])
def test_a_newcomer_lies_nearer_its_community_than_the_shared_row_puts_it(name):
    after = np.arange(80) % 2
    events = planted_log([(np.where(np.arange(80) < 60, after, ABSENT), 900), (after, 300)], loyalty=1)

    def separation(infer):
        settings = {"epochs": 4, "validation": 0, "batch_size": 50, "horizon": 0, "pair_history": False}
        model = tidegraph.fit(events[:900], name, infer_newcomers=infer, device="cpu", **settings)
        model.observe(events[900:])
        table = model.embed()
        vectors = np.stack(table["embedding"].to_numpy())[np.argsort(table["node"].cast("int64"))]
        between = vectors[:60:2].mean(0) - vectors[1:60:2].mean(0)
        return (vectors[60::2].mean(0) - vectors[61::2].mean(0)) @ between / (between @ between)

    assert separation(True) > max(separation(False), 0.6)

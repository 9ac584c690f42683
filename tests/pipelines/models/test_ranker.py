import numpy as np
import pytest

import tidegraph
from tests.support import events_of, example_events, with_columns
from tidegraph.pipelines.clock import DAY, HOUR, SECOND, Clock
from tidegraph.pipelines.events import Events
from tidegraph.pipelines.graph import NegativeSampler
from tidegraph.pipelines.models import MODELS
from tidegraph.pipelines.models.ranker import examples
from tidegraph.pipelines.recommending import lists


@pytest.fixture(scope="module")
def shop():
    events = example_events(6000, resolution=SECOND)
    return tidegraph.fit(events[:5000], epochs=3), events[5000:]


def test_it_beats_every_baseline_on_the_example_and_says_why(shop):
    evaluation = tidegraph.evaluate(*shop, sample=600)
    for metric in ("mrr", "ndcg_at_10"):
        assert evaluation.metrics[metric] > max(own[metric] for own in evaluation.baselines.values())
    shares = {row["signal"]: row["share"] for row in evaluation.signals["next_event"]}
    assert max(shares, key=shares.get) == "The pair's own history" and sum(shares.values()) == pytest.approx(
        1
    )


def test_it_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    events = events_of(
        [(rng.integers(30), rng.integers(30), step // 20) for step in range(3000)], "bipartite"
    )
    model = tidegraph.fit(events[:2000], epochs=2)
    assert tidegraph.evaluate(model, events[2000:]).metrics["auc"] == pytest.approx(0.5, abs=0.05)


def test_retrieval_keeps_the_best_of_the_whole_ranking(shop, monkeypatch):
    model, later = shop
    exact = model.recommend(k=3)
    monkeypatch.setattr(lists, "MOST_RANKED_WHOLE", 50)
    assert np.mean(np.equal(model.recommend(k=3)["target"].to_pylist(), exact["target"].to_pylist())) > 0.95
    assert 0.95 < tidegraph.evaluate(model, later, sample=100).metrics["retrieval_recall"] <= 1


def test_too_few_candidates_lower_the_recall_but_still_give_full_lists(monkeypatch):
    monkeypatch.setattr(lists, "MOST_RANKED_WHOLE", 5)
    events = example_events()
    model = tidegraph.fit(events[:700], epochs=1, candidates=1)
    assert model.recommend(["user-1"], k=8)["rank"].to_pylist() == list(range(1, 9))
    assert tidegraph.evaluate(model, events[700:]).metrics["retrieval_recall"] < 0.9


def test_the_negatives_weights_add_up_to_all_the_other_targets():
    pool, true = np.tile(np.arange(1, examples.POOL + 1), (4000, 1)), np.tile([2, 500], (4000, 1))
    targets, weights = examples.draw(
        pool, true, 2, NegativeSampler(np.arange(1, 1001)), 30, np.random.default_rng(0)
    )
    assert weights[:, 2:].sum(1).mean() == pytest.approx(998, rel=0.02)
    assert not weights[:, 2:][np.isin(targets[:, 2:], [2, 500])].any()
    # A true target weighs what a negative in its place would: 1 at the top of the pool, and many outside it.
    assert weights[:, :2][targets[:, :2] == 2].max() == 1 and weights[:, :2][targets[:, :2] == 500].min() > 30


def test_it_predicts_the_goal_and_reads_the_other_events_as_context():
    rng, rows = np.random.default_rng(0), []
    for step in range(0, 3000, 3):
        user, item = rng.integers(20), rng.integers(40)
        rows += [(user, item, step), (user, rng.integers(40), step + 1), (user, item, step + 2)]
    events = events_of(
        rows, "bipartite", kind=["cart", "view", "buy"] * 1000, goal=[False, False, True] * 1000
    )
    evaluation = tidegraph.evaluate(tidegraph.fit(events[:2400], epochs=3), events[2400:])
    assert evaluation.next_event.facts["events"] == 200
    assert evaluation.metrics["mrr"] > 0.9 > evaluation.baselines["latest_partner"]["mrr"]


def test_it_learns_the_time_of_day():
    rng = np.random.default_rng(0)
    ticks = np.sort(rng.integers(400, size=1200) * DAY + rng.choice([8, 20], 1200) * HOUR)
    rows = [(user, "coffee" if tick % DAY < 12 * HOUR else "wine", 0) for user, tick in enumerate(ticks)]
    table = with_columns(events_of(rows), time=ticks).table
    model = tidegraph.fit(Events(table, "bipartite", Clock()), epochs=3)
    for hour, expected in (("08", "coffee"), ("20", "wine")):
        assert model.recommend("new", 1, f"1971-02-06T{hour}:00", horizon=0)["target"].to_pylist() == [
            expected
        ]


def test_the_horizon_list_differs_from_the_next_event_list(shop):
    model, _ = shop
    assert model.recommend(horizon="1d") == model.recommend() != model.recommend(horizon=0)
    with pytest.raises(tidegraph.SettingsError, match="trained for a horizon of 1 day"):
        model.recommend(horizon="3d")


def test_the_encoder_and_the_ranker_learn_from_different_events():
    model = tidegraph.fit(example_events(), encoder="tgn", encoder_settings={"epochs": 1}, epochs=1).model
    assert model.encoder.schema.trained_until < model.history.log.time[round(0.75 * 900) + 5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"encoder": "tng"}, "Did you mean 'tgn'"), ({"encoder": "ranker"}, "other than")],
)
def test_a_bad_encoder_is_refused(settings, message):
    with pytest.raises(tidegraph.SettingsError, match=message):
        tidegraph.fit(example_events(100), **settings)


@pytest.mark.parametrize("encoder", [name for name in MODELS if name != "ranker"])
def test_every_other_model_serves_as_the_encoder(encoder, tmp_path):
    events = example_events(600, "directed")
    model = tidegraph.fit(events[:500], encoder=encoder, encoder_settings={"epochs": 1}, epochs=1)
    column = model.model.feature_names.index("encoder_score")
    assert model.model.networks["next_event"].scale[column] > 0  # the encoder's score varied in training
    model.save(tmp_path)
    loaded = tidegraph.load(tmp_path)
    for each in (model, loaded):
        each.observe(events[500:])
    np.testing.assert_allclose(loaded.recommend()["score"], model.recommend()["score"], atol=1e-4)

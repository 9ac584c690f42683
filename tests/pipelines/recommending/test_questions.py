"""Forecasts, audiences, related targets, baskets and filters, on a shop whose truth is known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import tidegraph
from tests.shop import BAGS_IN_STOCK, GROUPS, ITEMS, SETTINGS, has_left, products, shop_events, shop_model
from tidegraph import InputError, SettingsError
from tidegraph.pipelines.evaluation.monitoring import live_forecasts
from tidegraph.pipelines.recommending import audiences, lists

ALL_ITEMS = [f"i{number}" for number in range(ITEMS)]
some_items = st.none() | st.lists(st.sampled_from([*ALL_ITEMS, "absent"]), max_size=30)


@pytest.fixture(scope="module")
def model():
    return shop_model()


@pytest.fixture(scope="module")
def past():
    return shop_events()[0].table.select(["source", "target", "time"]).to_pandas()


def column(table, name="target"):
    return table[name].to_pylist()


def numbers(ids):
    return np.array([int(name[1:]) for name in ids])


def test_forecasts_tell_who_has_left_and_add_up_to_what_happens(model):
    forecasts, later = model.forecast().to_pandas(), shop_events()[1].table.to_pandas()
    user = numbers(forecasts["source"])
    left, busy = has_left(user), ~has_left(user) & (user % 2 == 1)
    assert forecasts["probability"][left].mean() < 0.1
    assert forecasts["probability"][busy].mean() == pytest.approx(1 - 0.76**7, abs=0.12)
    assert forecasts["probability"].sum() == pytest.approx(later["source"].nunique(), rel=0.2)
    assert forecasts["events"].sum() == pytest.approx(len(later), rel=0.2)
    assert forecasts["value"].sum() == pytest.approx(later["quantity"].astype(int).sum() * 2.5, rel=0.2)
    per_event = (forecasts["value"] / forecasts["events"])[busy]
    assert np.corrcoef(per_event, user[busy] % 5)[0, 1] > 0.9


def test_a_pairs_probability_counts_whether_its_source_will_act(model):
    listed = model.recommend(k=ITEMS).to_pandas()
    chances = model.forecast().to_pandas().set_index("source")["probability"]
    assert (listed["probability"] <= chances[listed["source"]].to_numpy() + 1e-6).all()
    pairs = shop_events()[1].table.to_pandas().query("target != 'i1'")[["source", "target"]].drop_duplicates()
    assert listed["probability"].sum() == pytest.approx(len(pairs), rel=0.25)
    scores = model.score(listed["source"], listed["target"], horizon="7d")
    np.testing.assert_allclose(expit(scores), listed["probability"], atol=1e-4)


def test_the_next_events_score_is_lower_for_a_source_that_has_left(model):
    best = model.recommend(k=1, horizon=0).to_pandas()
    left = has_left(numbers(best["source"]))
    assert best["score"][left].quantile(0.9) < best["score"][~left].quantile(0.25)


def test_evaluation_and_monitoring_judge_the_forecasts_and_each_named_list(model):
    later = shop_events()[1]
    summary = tidegraph.evaluate(model, later, sample=100).summary()
    assert summary["forecasts"]["auc"]["model"] > 0.8
    assert summary["lists"].keys() == {"again", "new-bags"}
    assert summary["lists"]["new-bags"]["metrics"].keys() == summary["horizon"]["metrics"].keys()

    moved = model.copy()
    moved.observe(later)
    live = live_forecasts(model.forecast(), model.newest, model.model.horizon, moved.model.history, False)
    assert live["live_events_ratio"] == pytest.approx(
        sum(column(model.forecast(), "events")) / len(later), rel=0.03
    )
    assert live["live_activity_auc"] > 0.8


def test_an_audience_is_the_likeliest_sources_whether_or_not_they_are_retrieved(model, past, monkeypatch):
    audience = model.audience(["i2"], k=20).to_pandas()
    everyone = model.recommend(among=["i2"]).to_pandas().nlargest(20, "probability")
    np.testing.assert_allclose(audience["probability"], everyone["probability"], atol=1e-5)
    user = numbers(audience["source"])
    assert not has_left(user).any() and (user // 6 % GROUPS == 2).all()

    buyers = set(past["source"][past["target"] == "i2"])
    assert set(column(model.audience("i2", 999, seen="only"), "source")) == buyers
    assert set(column(model.audience("i2", 999, seen="never"), "source")) == set(past["source"]) - buyers
    assert column(model.audience("i2", among=["u1", "u2"], exclude="u2"), "source") == ["u1"]
    assert not len(model.audience("i1"))  # it is blocked

    monkeypatch.setattr(audiences, "MOST_RANKED_WHOLE", 10)
    monkeypatch.setattr(audiences, "BUSIEST", 10)
    assert set(column(model.audience("i2", 20), "source")) == set(audience["source"])


def test_related_targets_are_those_bought_together(model):
    assert set(column(model.related("i10", k=2), "related")) == {"i6", "i14"}
    assert set(column(model.related("i10", 99, condition="category = 'bags' AND stock > 0"), "related")) == (
        BAGS_IN_STOCK
    )
    everything = model.related(k=ITEMS).to_pandas()
    assert "i1" not in set(everything["related"]) and (everything["target"] != everything["related"]).all()
    assert column(model.related("absent", k=2), "known") == [False, False]


def test_a_basket_shapes_one_list_and_leaves_no_trace(model):
    before, nodes = model.recommend(reasons=True), len(model.model.history.nodes)
    for group in range(GROUPS):
        basket = [f"i{group + 4}", f"i{group + 8}", "absent"]
        listed = model.recommend(basket=basket, k=5).to_pandas()
        assert (numbers(listed["target"]) % GROUPS == group).all() and not set(basket) & set(listed["target"])
        assert listed["source"].isna().all() and (listed["picks_known"] == 2).all()
    own = model.recommend("u1", basket=["i6", "i10"], horizon=0)
    assert column(own) != column(model.recommend("u1", horizon=0)) and set(column(own, "source")) == {"u1"}
    assert model.recommend(reasons=True) == before and len(model.model.history.nodes) == nodes


@pytest.mark.parametrize("retrieving", [False, True])
@given(
    seen=st.sampled_from([None, "any", "only", "never"]),
    days=st.sampled_from([None, 3, 60]),
    among=some_items,
    exclude=some_items,
    bags=st.booleans(),
    user=st.integers(0, 20),
)
def test_a_filtered_list_holds_all_that_pass_and_nothing_else(
    model, past, retrieving, seen, days, among, exclude, bags, user
):
    own = past[past["source"] == f"u{user}"]
    passing = set(ALL_ITEMS if among is None else among) - {"absent", "i1", *(exclude or ())}
    passing &= BAGS_IN_STOCK if bags else passing
    passing = {"only": passing & set(own["target"]), "never": passing - set(own["target"])}.get(seen, passing)
    passing -= set(own["target"][own["time"] > model.newest - pd.Timedelta(days=days or 0).value])
    filters = {"seen": seen, "not_within": days and f"{days}d", "among": among, "exclude": exclude}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lists, "MOST_RANKED_WHOLE", 4 if retrieving else 4000)
        condition = "category = 'bags' AND stock > 0" if bags else None
        listed = column(model.recommend(f"u{user}", 8, targets=condition, **filters))
    assert set(listed) <= passing and len(listed) == min(8, len(passing))


def test_a_named_list_has_its_own_length_and_can_be_narrowed(model):
    named = model.recommend("u1", list="new-bags")
    assert named == model.recommend("u1", 3, seen="never", targets="category = 'bags' AND stock > 0")
    first, *others = column(named)
    assert column(model.recommend("u1", 2, list="new-bags", exclude=first)) == others


def test_names_follow_the_node_table_and_leave_with_a_forgotten_id(model):
    assert column(model.recommend("u1", among="i7"), "name") == ["<b>Thing</b> 7"]
    changed = model.copy()
    table = products().assign(title="Renamed", category="bags")
    changed.observe(
        tidegraph.read_events(
            shop_events()[1].table.to_pandas()[:1].pipe(_as_log), nodes=table, graph="bipartite"
        )
    )
    assert set(column(changed.recommend("u1", targets="category = 'bags'", among="i7"), "name")) == {
        "Renamed"
    }
    changed.forget("i7", "target")
    assert "i7" not in column(changed.model.history.directory.table, "node")


def _as_log(events):
    return events.rename(columns={"source": "user", "target": "item"}).assign(
        time=pd.to_datetime(events["time"])
    )


def test_a_pickled_model_gives_the_same_answers(model):
    twin = pickle.loads(pickle.dumps(model))
    assert twin.forecast() == model.forecast()
    assert twin.recommend(list="new-bags") == model.recommend(list="new-bags")


@pytest.mark.parametrize(
    ("question", "error", "cause"),
    [
        (lambda model: model.recommend("u1", sene="never"), SettingsError, "Did you mean 'seen'"),
        (lambda model: model.recommend("u1", seen="no"), SettingsError, "'any', 'only' or 'never'"),
        (lambda model: model.recommend("u1", list="bags"), SettingsError, "Choose from: again, new-bags"),
        (lambda model: model.recommend("u1", targets="colour = 'red'"), SettingsError, "colour"),
        (lambda model: model.recommend("u1", targets="repeat(title, 9) = ''"), SettingsError, "repeat"),
        (lambda model: model.recommend("u1", targets="(FROM 'a.csv')"), SettingsError, "Cannot apply"),
        (lambda model: model.recommend(["u1", "u2"], basket="i2"), InputError, "one source"),
        (lambda model: model.recommend(basket=["i2"] * 1001), InputError, "limit"),
        (lambda model: model.score("u1", "i2", horizon="3d"), SettingsError, "horizon of 7 days"),
        (lambda model: model.related("i2", seen="never"), SettingsError, "Unknown filter"),
    ],
)
def test_what_cannot_be_answered_is_refused(model, question, error, cause):
    with pytest.raises(error, match=cause):
        question(model)


def test_without_a_horizon_there_is_no_probability():
    model = tidegraph.fit(shop_events()[0][:400], **SETTINGS | {"horizon": 0})
    assert model.recommend("u1")["probability"].null_count == 10
    for question in (model.forecast, lambda: model.audience("i2")):
        with pytest.raises(SettingsError, match="horizon=0"):
            question()

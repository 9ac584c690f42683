"""The ranker with a node table. In this shop each customer buys from one aisle, and new products keep arriving."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import tidegraph
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.pipelines.prepare import prepare, split, split_by_shares
from tidegraph.pipelines.recommending import lists
from tidegraph.pipelines.recommending.reuse import bound
from tidegraph.pipelines.signals import Signals
from tidegraph.pipelines.signals.features import columns
from tidegraph.pipelines.signals.features.likeness import SCALE
from tidegraph.storage.events import EventStore

AISLES = ["garden", "kitchen", "bath", "toys", "書籍", "Küche-Gerät"]
SOLD, UNSOLD = 600, 12
NEW = [f"p{number}" for number in range(SOLD, SOLD + UNSOLD)]
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def products():
    rng, numbers = np.random.default_rng(0), np.arange(SOLD + UNSOLD)
    directions = rng.normal(size=(len(AISLES), 40))[numbers % len(AISLES)]
    return pd.DataFrame(
        {
            "item": [f"p{number}" for number in numbers],
            "title": [f"{AISLES[number % len(AISLES)]} w{rng.integers(9)}" for number in numbers],
            "aisle": numbers % len(AISLES),
            "vector": list(directions + rng.normal(size=directions.shape) / 2),
        }
    )


def log():
    rng, rows = np.random.default_rng(1), []
    for step in range(3000):
        user, newest = rng.integers(120), step * SOLD // 3000 // len(AISLES)
        rows.append(
            (f"u{user}", f"p{max(newest - rng.integers(4), 0) * len(AISLES) + user % len(AISLES)}", step)
        )
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def read(table, **settings):
    return tidegraph.read_events(log(), time_unit="steps", nodes=table, **settings)


def fit(events, **settings):
    return tidegraph.fit(events, epochs=3, validation=0, horizon=0, allow_seen=False, **settings)


FORMS = {
    "display name": ({}, {}),
    "category": ({"node_text": ["aisle"]}, {}),
    "embedding": ({"node_text": [], "node_features": ["vector"]}, {}),
    "encoder": ({"node_text": ["title", "aisle"]}, {"encoder": "attention"}),
}


@pytest.fixture(scope="module", params=FORMS)
def shop(request):
    reading, fitting = FORMS[request.param]
    return fit(read(products(), **reading), **fitting), reading


def test_a_product_without_sales_goes_to_the_customers_of_its_aisle(shop):
    for user in range(12):
        scores = shop[0].score(f"u{user}", NEW)
        assert set(np.argsort(-scores)[:2] % len(AISLES)) == {user % len(AISLES)}
        assert scores.max() > shop[0].score(f"u{user}", "made up") + 1


@pytest.mark.parametrize("retrieved", [False, True])
def test_it_is_recommended_with_a_reason(shop, retrieved, monkeypatch):
    if retrieved:
        monkeypatch.setattr(lists, "MOST_RANKED_WHOLE", 50)
    table = shop[0].recommend([f"u{user}" for user in range(24)], k=5, reasons=True).to_pandas()
    new = table[table["target"].isin(NEW)]
    assert new["source"].nunique() > 10
    assert new["reason"].mode()[0] == "new, and like one of their latest picks"


def test_it_is_embedded_beside_its_aisle(shop):
    table = shop[0].embed().to_pandas().query("side == 'target'").set_index("node")["embedding"]
    sold = table.drop(NEW)
    nearest = sold.index[cosine_similarity(np.stack(table[NEW]), np.stack(sold)).argmax(1)]
    assert [int(name[1:]) % len(AISLES) for name in nearest] == list(range(len(AISLES))) * 2
    assert shop[0].embed([NEW[0], "made up"])["node"].to_pylist() == NEW[:1]


def test_a_changed_or_added_row_takes_effect_at_observe_and_is_saved(shop, tmp_path):
    model, reading = shop[0].copy(), shop[1]
    before = model.score("u0", NEW[:3])
    model.recommend("u0")
    rows = products().iloc[[SOLD + 1, SOLD]].assign(item=[NEW[0], "launched today"])
    model.observe(read(rows, **reading)[:0])
    model.save(tmp_path)
    for each in (model, tidegraph.load(tmp_path)):
        np.testing.assert_allclose(
            each.score("u0", [NEW[0], "launched today", NEW[2]]), before[[1, 0, 2]], **CLOSE
        )
        assert "launched today" in each.recommend("u0", k=SOLD)["target"].to_pylist()
    np.testing.assert_array_equal(shop[0].score("u0", NEW[:3]), before)


def test_a_forgotten_product_leaves_with_its_text(shop, tmp_path):
    model = shop[0].copy()
    model.observe(read(products().iloc[[SOLD]].assign(title="Zanzibar"), **shop[1])[:0])
    model.forget(NEW[0])
    model.save(tmp_path)
    assert NEW[0] not in tidegraph.load(tmp_path).recommend("u0", k=2 * SOLD)["target"].to_pylist()
    assert "Zanzibar" not in pd.read_parquet(tmp_path / "catalogue.parquet").to_csv()


def test_the_signal_shares_name_the_catalogue():
    events = read(products())
    evaluation = tidegraph.evaluate(fit(events[:2500]), events[2500:], sample=100)
    assert {row["signal"]: row["share"] for row in evaluation.signals["next_event"]}[
        "Likeness in the catalogue"
    ] > 0.05


def test_a_model_that_cannot_read_the_catalogue_recommends_only_targets_with_events():
    model = tidegraph.fit(read(products()), "jodie", pair_history=False, epochs=1, validation=0)
    assert not set(model.recommend("u0", k=2 * SOLD)["target"].to_pylist()) & set(NEW)


def test_likeness_is_the_cosine_of_the_vectors():
    table = products()
    dataset = prepare(read(table, node_text=[], node_features=["vector"]))
    history, names = dataset.history, list(columns(dataset.schema))
    source, target = history.nodes.encode(["u3"], 0), history.nodes.encode(NEW, 1)
    row = Signals(history, dataset.schema).features(source, target[None], history.log.time[-1:] + 1)[0]
    picks = history.partners_of(source[0], len(history), False)
    cosines = cosine_similarity(history.node_features[target], history.node_features[picks[:14]])
    for name, expected in (("like_last", cosines[:, 0]), ("like_best", cosines.max(1).clip(min=0))):
        scaled = row[:, names.index(f"{name}[node_features]")] / SCALE
        np.testing.assert_allclose(scaled * abs(scaled), expected, atol=1e-4)


def test_rows_of_nodes_that_training_never_saw_change_no_scale_and_no_other_likeness():
    def trained(table):
        events = read(table, node_text=["title"], node_features=["aisle"])
        whole = prepare(events)
        dataset = split(whole, events, split_by_shares(whole.history.log, 0.5))
        log = dataset.history.log[1000:1100]
        features = Signals(dataset.history, dataset.schema).features(log.source, log.ends[:, 1:], log.time)
        return dataset.schema.node_scaler, features

    table = products()
    changed = table.copy()
    changed.loc[400:, ["title", "aisle"]] = "garden bath", 10**6
    (scaler, features), (other_scaler, other_features) = trained(table), trained(changed)
    assert scaler == other_scaler and scaler.mean[0] == pytest.approx(2.5, abs=0.1)
    np.testing.assert_allclose(features, other_features, rtol=1e-5)


def test_customers_names_stay_out_of_the_model_unless_they_are_asked_for(tmp_path):
    table = pd.DataFrame(
        {"id": ["u1", "nobody", "p1"], "side": ["source", "source", "target"], "name": ["Ada", "Bo", "Mug"]}
    )
    history = prepare(read(table)).history
    assert history.catalogue.table["name"].to_pylist() == ["Mug"] and not history.nodes.encode(["nobody"], 0)
    assert set(prepare(read(table, node_text=["name"])).history.catalogue.table["name"].to_pylist()) == {
        "Ada",
        "Bo",
        "Mug",
    }


def test_text_columns_are_checked():
    with pytest.raises(tidegraph.InputError, match=r"no column 'brand'\. Choose from: item, title"):
        read(products(), node_text=["brand"])
    events = read(products(), node_text=["aisle"])
    with pytest.raises(tidegraph.InputError, match=r"needs the text in \['aisle'\]"):
        fit(events[:300]).observe(replace(events[300:], nodes=read(products()).nodes))


def test_saved_weights_bound_to_another_nights_store_read_its_table(tmp_path):
    store, settings = EventStore(tmp_path / "events"), {"time_unit": "steps", "node_text": ["title"]}
    store.ingest([log()], LogSettings(nodes=products()[:-1], **settings))
    model = fit(store.read(), encoder="attention")
    model.save(tmp_path / "model")
    table = products().set_index("item").drop(NEW[2])
    table.loc[NEW[0], "title"] = table.loc[NEW[-1], "title"] = table.loc[NEW[1], "title"]
    store.ingest([], LogSettings(nodes=table.reset_index()))
    events = store.read()
    tonight = bound(tmp_path / "model", prepare(events), events, model.model.settings, model.eligibility)
    np.testing.assert_allclose(
        tonight.score("u1", [NEW[0], NEW[-1]]), model.score("u1", [NEW[1]] * 2), **CLOSE
    )
    assert set(tonight.recommend("u1", k=2 * SOLD)["target"].to_pylist()) & set(NEW) == set(NEW) - {NEW[2]}
    with pytest.raises(tidegraph.SettingsError, match="need the node table again"):
        store.ingest([], LogSettings(node_text=["aisle"]))

"""Fitting on all events, and binding saved weights to other events."""

from dataclasses import replace

import numpy as np
import pytest

import tidegraph
from tests.support import example_events, vectors, with_columns
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.recommending import Eligibility
from tidegraph.pipelines.recommending.reuse import bound, starting_weights

RNG = np.random.default_rng(0)
EVENTS = with_columns(
    replace(example_events(500), feature_names=("price",)),
    features=vectors(RNG.random((500, 1)) * np.arange(500)[:, None]),
    kind=["view"] * 300 + ["order"] * 200,
)
EARLIER, LATER = EVENTS.split("2024-03-01")
SMALL = {"pair_history": False, "dimensions": 8, "batch_size": 100}


def test_fit_ends_on_all_events_for_the_epochs_that_did_best():
    model = tidegraph.fit(EARLIER, "jodie", epochs=4, learning_rate=0.05, **SMALL)
    training = model.training
    assert all(epoch.validation for epoch in training.epochs) and len(training.refit) == training.best_epoch
    same = tidegraph.fit(
        EARLIER, "jodie", epochs=training.best_epoch, learning_rate=0.05, validation=0, **SMALL
    )
    assert len(same.training.epochs) == training.best_epoch and model.model.settings.epochs == 4
    assert model.recommend(k=3) == same.recommend(k=3)


def test_evaluate_refuses_events_that_the_weights_learned_from():
    model = tidegraph.fit(EARLIER, "jodie", epochs=1, **SMALL)
    for judged, events in [
        (model, EVENTS[len(EARLIER) - 1 :]),
        (model.replay(EARLIER[:100]), EVENTS[100:]),
        (model.replay(EARLIER[:100]), EARLIER[-1:]),
    ]:
        with pytest.raises(tidegraph.InputError, match=r"learned from|No event is left"):
            tidegraph.evaluate(judged, events)
    assert tidegraph.evaluate(model, LATER).next_event.facts["events"] == len(LATER)


@pytest.mark.parametrize("name", ["ranker", "jodie"])
@pytest.mark.parametrize("rows", [slice(None), slice(40, None)], ids=["appended", "renumbered"])
def test_bound_weights_answer_as_if_they_had_observed_the_events(name, rows, tmp_path):
    model, events = tidegraph.fit(EARLIER, name, epochs=1, **(SMALL if name == "jodie" else {})), EVENTS[rows]
    model.save(tmp_path)
    served = bound(tmp_path, prepare(events), events, model.model.settings, Eligibility())
    pairs = [events.table[end] for end in ("source", "target")]
    np.testing.assert_allclose(served.score(*pairs), model.replay(events).score(*pairs), atol=1e-4)


def test_bound_weights_keep_no_absent_id_and_start_only_what_they_fit(tmp_path):
    model, gone = tidegraph.fit(EARLIER, "jodie", epochs=1, **SMALL), EVENTS.table["target"][0]
    model.save(tmp_path)
    events = replace(EVENTS, table=EVENTS.table.filter(np.array(EVENTS.table["target"]) != gone.as_py()))
    served = bound(tmp_path, prepare(events), events, model.model.settings, Eligibility())
    assert gone.as_py() not in served.model.history.nodes.to_table()["id"].to_pylist()
    assert starting_weights(tmp_path, prepare(EARLIER)) and not starting_weights(tmp_path, prepare(EVENTS))

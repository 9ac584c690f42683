from copy import deepcopy

import pytest
import torch

from tests.support import example_events, split_70_15_15
from tidegraph import SettingsError
from tidegraph.pipelines.models import model_class, model_settings
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.training import choose_device, loop, train
from tidegraph.pipelines.training.model import Objective

SMALL = {"tgn": {"dimensions": 8, "pair_history": False, "time_dimensions": 8}, "ranker": {}}


def trained(name="tgn", checkpoint=None, events=None, **settings):
    dataset = split_70_15_15(events or example_events(400))
    return train(
        model_class(name), model_settings(name, SMALL[name] | settings), dataset, checkpoint=checkpoint
    )


def assert_same_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


def test_training_stops_after_patience_and_keeps_the_best_epoch(monkeypatch):
    weights = []

    def validate(objective, rng):
        weights.append(deepcopy(objective.model))
        return [0.5, 0.7, 0.6, 0.7][len(weights) - 1]

    monkeypatch.setattr(Objective, "validate", validate)
    model, training = trained(epochs=10, patience=2, horizon=0)
    assert (len(training.epochs), training.best_epoch) == (4, 2)
    assert_same_weights(model, weights[1])


def test_without_validation_every_epoch_runs():
    settings = model_settings("tgn", SMALL["tgn"] | {"epochs": 3, "patience": 1})
    _, training = train(model_class("tgn"), settings, prepare(example_events(200)))
    assert [epoch.validation for epoch in training.epochs] == [None] * 3 and training.best_epoch == 3


@pytest.mark.parametrize("name", SMALL)
def test_test_events_do_not_reach_the_weights(name):
    events = example_events(400)
    table, stop = events.table, split_70_15_15(events).validation_stop
    shuffled = table["target"].take([*range(stop), *reversed(range(stop, len(table)))])
    other = type(events)(table.set_column(1, "target", shuffled), events.graph, events.clock)
    assert_same_weights(trained(name, epochs=2)[0], trained(name, events=other, epochs=2)[0])


@pytest.mark.parametrize("name", SMALL)
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path, monkeypatch):
    run_epoch, seen = loop._run_epoch, []

    def breaking(objective, workers, optimiser, number, on_step):
        seen.append(number)
        if seen == [1, 2, 3]:
            raise KeyboardInterrupt
        return run_epoch(objective, workers, optimiser, number, on_step)

    unbroken, _ = trained(name, epochs=4)
    monkeypatch.setattr(loop, "_run_epoch", breaking)
    with pytest.raises(KeyboardInterrupt):
        trained(name, tmp_path / "checkpoint", epochs=4)
    resumed, _ = trained(name, tmp_path / "checkpoint", epochs=4)
    assert seen == [1, 2, 3, 3, 4]
    assert_same_weights(resumed, unbroken)


def test_the_callers_random_state_is_kept():
    before = torch.get_rng_state()
    trained(epochs=1)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_missing_gpu_is_named():
    with pytest.raises(SettingsError, match="--device cpu"):
        choose_device(f"cuda:{torch.cuda.device_count()}")

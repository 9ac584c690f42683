"""The cost of TGN, JODIE and DyRep, counted in batches and tensor elements."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tidegraph
from tests.support import events_of, example_events, untrained
from tidegraph.pipelines.models import recurrent
from tidegraph.pipelines.models.dyrep import model as dyrep
from tidegraph.pipelines.models.dyrep.associations import FirstEvents
from tidegraph.pipelines.models.tgn import plans as tgn
from tidegraph.pipelines.training import model as contract
from tidegraph.pipelines.training import plans

NAMES = ("tgn", "jodie", "dyrep")
VARIANTS = [(name, {}) for name in NAMES] + [("tgn", {"aggregator": "mean"}), ("jodie", {"t_batch": True})]
CROWDS = {
    "hub": lambda row: (0, row % 20, row),
    "one timestamp": lambda row: (row % 30, row % 23, 0),
    "a hub at one timestamp": lambda row: (row % 30, 0, 0),
}


class Sizes(TorchDispatchMode):
    """The elements in each new dense tensor."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        is_new = not operation.is_view and not operation._schema.is_mutable
        if is_new and isinstance(result, torch.Tensor) and not result.is_sparse:
            self.made.append(result.numel())
        return result


def small(name, events, **settings):
    torch.manual_seed(0)
    sizes = {"tgn": {"time_dimensions": 2}, "jodie": {"static_dimensions": 2, "code_dimensions": 2}}
    return untrained(name, events, **{"dimensions": 4, "batch_size": 10} | sizes.get(name, {}) | settings)


def take_in_parts(monkeypatch, size):
    for module, name in ((tgn, "MESSAGES_AT_ONCE"), (recurrent, "EVENTS_AT_ONCE"), (dyrep, "EVENTS_AT_ONCE")):
        monkeypatch.setattr(module, name, size)


def record_updates(model):
    name = "plan_update" if hasattr(model, "plan_update") else "update"  # TGN's training plans its own
    batches, update = [], getattr(model, name)
    setattr(model, name, lambda *bounds: (batches.append(bounds), update(*bounds))[1])
    return batches


@pytest.mark.parametrize("name", NAMES)
def test_no_step_makes_a_tensor_over_all_nodes(name):
    model = small(name, events_of([(row, row, row) for row in range(20_000)], "bipartite")).train()
    objective = model.objective(20_000, rng := np.random.default_rng(0))
    losses, optimiser, sizes = objective.losses(rng), objective.optimiser(), Sizes()
    for _ in range(3):
        sizes.made.clear()
        with sizes:
            next(losses).backward()
            optimiser.step()
            optimiser.zero_grad()
    assert max(sizes.made) < len(model.history.nodes)


@pytest.mark.parametrize("crowd", CROWDS)
@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_a_crowd_is_taken_in_bounded_parts_that_change_nothing(name, settings, crowd, monkeypatch):
    def replay(events):
        model = small(name, events_of(map(CROWDS[crowd], range(events)), "bipartite"), **settings)
        with torch.no_grad(), Sizes() as sizes:
            model.seek(events)
        return model.state, sizes.made

    whole, _ = replay(80)
    take_in_parts(monkeypatch, 16)
    (in_parts, fewer), (_, more) = replay(80), replay(240)
    torch.testing.assert_close(in_parts, whole)
    assert max(more) <= 1.5 * max(fewer) and sum(more) <= 3.6 * sum(fewer)


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_a_capped_epoch_follows_only_its_events_and_the_model_observes_all(name, settings, monkeypatch):
    monkeypatch.setattr(contract, "VALIDATION_EVENTS", 20)
    events, rng = example_events(600), np.random.default_rng(0)
    model = small(name, events, train_events=50, **settings)
    objective, batches = model.objective(400, rng), record_updates(model)
    assert len(list(objective.losses(rng))) <= 6
    assert 335 <= batches[0][0] <= 350 and batches[-1][1] <= 400
    model.reset()
    batches.clear()
    with torch.no_grad():
        objective.validate(rng)
    assert 335 <= batches[0][0] <= 350 and 400 <= batches[-1][1] <= 420
    assert [start for start, _ in batches[1:]] == [stop for _, stop in batches[:-1]]

    fitted = tidegraph.fit(events, name, pair_history=False, epochs=1, train_events=50, **settings)
    pairs = events.table["source"][:30], events.table["target"][:30]
    np.testing.assert_array_equal(fitted.score(*pairs), fitted.replay(events).score(*pairs))


@pytest.mark.parametrize("name", NAMES)
def test_the_state_that_an_epoch_starts_from_holds_the_past_and_only_the_past(name):
    model = small(name, example_events(300))
    log = model.history.log
    position, states = int(model.state_position(log.time[200:201])[0]), []
    for kept in (log, log[:position]):
        model.attach(model.history.with_log(kept))
        model.skip_to(position)
        states.append(model.state)
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert np.flatnonzero(model.state["memory"].any(1)).tolist() == model.history.known(position).tolist()


@pytest.mark.parametrize("graph", ["directed", "undirected"])
@pytest.mark.parametrize("name", NAMES)
def test_plans_are_kept_within_their_room_and_change_nothing(name, graph, monkeypatch):
    events = example_events(100, graph)

    def second_epoch(room):
        monkeypatch.setattr(plans, "KEPT_BYTES", room)
        model = small(name, events).requires_grad_(False)
        model.attach(model.history.with_log(replace(model.history.log, goal=np.arange(100) % 40 < 25)))
        objective = model.objective(100, rng := np.random.default_rng(0))
        list(objective.losses(rng))
        model.reset()
        kept = plans.bytes_of(tuple(objective.kept._plans.values()))
        return torch.stack(list(objective.losses(rng))), kept

    whole, size = second_epoch(10**9)
    for room in (0, size // 2):
        losses, kept = second_epoch(room)
        assert torch.equal(losses, whole) and room / 2 <= kept <= room < size


def test_the_cap_counts_back_from_the_last_event_that_meets_the_goal():
    model = small("dyrep", example_events(300), train_events=20)
    model.attach(model.history.with_log(replace(model.history.log, goal=np.arange(300) < 100)))
    objective = model.objective(300, rng := np.random.default_rng(0))
    assert np.concatenate([slots for *_, slots in objective.stream(rng)]).tolist() == list(range(160, 200, 2))


@pytest.mark.parametrize("name", NAMES)
def test_going_back_replays_only_from_the_bookmark(name):
    model = small(name, example_events(300))
    nodes, times = np.arange(10), model.history.log.time
    expected = model.embed(nodes, times[250])
    model.bookmark(200)
    model.embed(nodes, times[-1] + 1)
    batches = record_updates(model)
    np.testing.assert_array_equal(model.embed(nodes, times[250]), expected)
    assert batches[0][0] >= 180


def test_first_events_do_not_depend_on_how_the_log_grew():
    log, firsts = small("dyrep", example_events(300)).history.log, FirstEvents(np.zeros((0, 1), np.int32))
    for stop in range(1, 300, 7):
        firsts(log[:stop], np.arange(stop))
    _, rows = np.unique(log.pair_keys(undirected=True), return_index=True)
    assert np.flatnonzero(firsts(log, np.arange(300))).tolist() == sorted(rows)

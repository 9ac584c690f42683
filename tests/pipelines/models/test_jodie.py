"""JODIE against its equations, worked one event at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import tidegraph
from tests.support import events_of, example_events, streams, untrained, vectors
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.models.jodie.layers import CoupledRNNs, StaticCodes
from tidegraph.pipelines.models.jodie.t_batches import t_batches

SMALL = {"dimensions": 4, "static_dimensions": 3, "code_dimensions": 8, "batch_size": 5}
GRAPHS = st.sampled_from(["bipartite", "directed", "undirected"])


def jodie(rows, graph="bipartite", **settings):
    torch.manual_seed(0)
    events = events_of(rows, graph, features=vectors([[row % 3] for row in range(len(rows))]))
    model = untrained("jodie", events, **SMALL | settings)
    for weights in (model.projection, model.static.weight):
        weights.data.normal_()
    return model


def delta(model, ticks):
    return float(np.log1p(10 * ticks / model.schema.gap))


def one_at_a_time(model, stop, batch_starts=None):
    """Each node's embedding and last time after `stop` events. With `batch_starts`, events read their batch's start."""
    log, rnns, start = model.history.log, model.rnns, F.normalize(model.start, dim=0)
    state, seen, before = {}, {}, {}
    for event in range(stop):
        if batch_starts is None or event in batch_starts:
            before = dict(state)
        ends, time = log.ends[event].tolist(), log.time[event]
        for role, (own, other) in enumerate([ends, ends[::-1]]):
            cell = 0 if model.schema.undirected else role
            context = torch.tensor(
                [delta(model, time - seen.get(own, time)) / 4, *log.features[event].tolist()]
            )
            summed = before.get(own, start) @ rnns.own[cell] + before.get(other, start) @ rnns.other[cell]
            state[own] = F.normalize(torch.tanh(summed + context @ rnns.context[cell]), dim=0)
        seen |= dict.fromkeys(ends, time)
    return state, seen


def test_the_two_rnns_read_the_states_before_the_event():
    rnns = CoupledRNNs(2, 1, shared=False).requires_grad_(False)
    rnns.own[:], rnns.other[:] = torch.stack([torch.eye(2), 2 * torch.eye(2)]), -torch.eye(2)
    rnns.context[:] = torch.tensor([[[1.0, 0.0]], [[0.0, 1.0]]])
    user_and_item, deltas = torch.eye(2), torch.tensor([[0.5], [-1.5]])
    after = rnns.step(user_and_item, rnns.drive(deltas), rnns.recurrence())
    # u: (1, 0) − (0, 1) + (0.5, 0); i: (0, 2) − (1, 0) + (0, −1.5)
    expected = np.tanh([[1.5, -1], [-1, 0.5]])
    np.testing.assert_allclose(after, expected / np.linalg.norm(expected, axis=1, keepdims=True), rtol=1e-6)


def test_an_events_t_batch_follows_the_latest_of_its_two_nodes():
    # (a, x), (b, y), (a, y), (c, z), (b, x), (a, z)
    previous = np.array([[-1, -1], [-1, -1], [0, 1], [-1, -1], [1, 0], [2, 3]])
    assert t_batches(previous).tolist() == [0, 0, 1, 0, 1, 2]


@given(rows=streams(), graph=GRAPHS, t_batch=st.booleans())
def test_t_batches_equal_one_event_at_a_time_and_wide_batches_read_their_start(rows, graph, t_batch):
    model = jodie(rows, graph, t_batch=t_batch).requires_grad_(False)
    log = model.history.log
    starts = None if t_batch else [start for start, _ in log.batches(5, 0, len(log))]
    for time in (log.time[len(log) // 2], log.time[-1] + 1000 * SECOND):
        state, seen = one_at_a_time(model, log.position(time), starts)
        for node, actual in zip(state, model.embed(np.array([*state, 0]), time), strict=False):
            projected = (1 + model.projection * delta(model, time - seen[node])) * state[node]
            np.testing.assert_allclose(actual, torch.cat([projected, model.static.weight[node]]), atol=2e-4)


def test_t_batches_give_the_gradient_of_one_event_at_a_time():
    model = jodie([(1, 1, 0), (2, 1, 1), (1, 2, 2), (3, 3, 2), (2, 2, 3)], t_batch=True)
    last_target = int(model.history.log.target[-1])
    weights = [model.start, *model.rnns.parameters()]
    actual = torch.autograd.grad(model.run_pending(5)[-1].sum(), weights)
    expected = torch.autograd.grad(one_at_a_time(model, 5)[0][last_target].sum(), weights)
    torch.testing.assert_close(actual, expected)


ROWS = [(1, 1, 0), (2, 2, 1), (1, 3, 3), (2, 3, 4), (1, 2, 7)]  # nodes: u1=1, i1=2, u2=3, i2=4, i3=5


def prediction(model, user, previous, position, time):
    """W₁û + W₂ū + W₃i_prev + W₄ī_prev + b, less W₄'s diagonal."""
    state, seen = one_at_a_time(model, position)
    start = F.normalize(model.start, dim=0)
    projected = (1 + model.projection * delta(model, time - seen.get(user, time))) * state.get(user, start)
    inputs = [projected, state.get(previous, start), *model.static.weight[[user, previous]]]
    return model.predictor(torch.cat(inputs))


def code(model, node):
    return model.codes(np.array([node]))[0]


def test_targets_rank_by_their_distance_from_the_prediction():
    model = jodie(ROWS, t_batch=True).requires_grad_(False)
    # Orthonormal codes are one-hot vectors in another basis, so the paper's distance holds exactly.
    model.codes.signs[:] = 1
    model.codes.signs[0, :8] = torch.eye(8) * 8**0.5
    state, _ = one_at_a_time(model, 4)
    # User 1's previous item is i3, which user 2 has changed since.
    predicted = prediction(model, 1, 5, 4, 7 * SECOND) + F.pad(model.repeat[0] * code(model, 5), (4, 0))
    expected = [
        -(predicted - torch.cat([state[item], code(model, item)])).square().sum() for item in (2, 4, 5)
    ]
    users, items = np.array([1]), np.array([2, 4, 5])
    np.testing.assert_allclose(model.score_all(users, items, 7 * SECOND)[0], expected, rtol=1e-5)
    np.testing.assert_allclose(
        model.score(users, items[None], np.array([7 * SECOND]))[0], expected, rtol=1e-5
    )


def test_the_loss_is_the_prediction_error_from_a_detached_target_plus_the_drift():
    model = jodie(ROWS, t_batch=True, drift_weight=0.5)
    log, start, losses = model.history.log, F.normalize(model.start, dim=0), []
    for event, previous in enumerate([0, 0, 2, 4, 5]):
        (user, item), time = log.ends[event].tolist(), log.time[event]
        before, after = (one_at_a_time(model, stop)[0] for stop in (event, event + 1))
        predicted = prediction(model, user, previous, event, time)
        predicted = predicted + F.pad(model.repeat[0] * code(model, previous), (4, 0))
        truth = torch.cat([before.get(item, start), code(model, item)]).detach()
        drift = sum((after[node] - before.get(node, start).detach()).square().sum() for node in (user, item))
        losses.append((predicted - truth).square().sum() + 0.5 * drift)
    rng = np.random.default_rng(0)
    actual, expected = next(model.objective(5, rng).losses(rng)), torch.stack(losses).mean()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, model.rnns.own) for loss in (actual, expected)))


def test_codes_are_nearly_orthonormal_and_blank_for_untrained_nodes():
    torch.manual_seed(0)
    codes = StaticCodes(20_000_000, 128)(np.array([1, 2, 257, 258, 65_537, 2**24 + 1, 0, 20_000_000]))
    np.testing.assert_allclose(codes[:6] @ codes[:6].T, np.eye(6), atol=0.3)
    assert not codes[6:].any()


@pytest.mark.parametrize("t_batch", [False, True])
def test_it_learns_and_erases_a_node(t_batch):
    events = example_events(1200)
    model = tidegraph.fit(events, "jodie", pair_history=False, epochs=3, batch_size=50, t_batch=t_batch)
    assert max(epoch.validation for epoch in model.training.epochs) > 0.65
    assert model.model.static.weight[1].any()
    model.forget(events.table["source"][0].as_py())
    assert not model.model.static.weight[1].any()

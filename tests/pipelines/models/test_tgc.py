"""TGC against its equations, worked by hand or written out plainly."""

from math import exp, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

import tidegraph
from tests.support import events_of, example_events, untrained
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.models.tgc import equations, products, start
from tidegraph.pipelines.models.tgc.optimiser import DistinctRowsAdam

T = torch.tensor


def sigma(value):
    return 1 / (1 + exp(-value))


def test_the_score_is_the_hawkes_intensity():
    model = untrained("tgc", events_of([("x", "a", 0), ("x", "b", 6), ("x", "y", 10)]), dimensions=2)
    model.z.data = T([[0.0, 0], [1, 0], [1, 1], [3, 0], [0, 2]])  # unknown, x, a, b, y
    model.log_delta.data.fill_(log(2))

    # At t = 10, x has met a and b, one and 0.4 spans ago. The third place of its history is padding.
    to_a, to_b = exp(-1) / (exp(-1) + exp(-4)), exp(-4) / (exp(-1) + exp(-4))
    expected = -5 + to_a * exp(-2 * 1.0) * -2 + to_b * exp(-2 * 0.4) * -13
    assert model.score(np.array([1]), np.array([[4]]), np.array([10 * SECOND])) == pytest.approx(expected)
    assert model.score(np.array([1]), np.array([[4]]), np.array([0])) == pytest.approx(-5)


def test_the_temporal_loss():
    expected = -log(sigma(-1)) - log(sigma(2)) - log(sigma(0.5))
    assert equations.temporal_loss(T([[-1, -2, -0.5]])).item() == pytest.approx(expected)


def test_the_node_loss_pulls_towards_the_sharpened_start():
    centres, z0, z = T([[0.0], [2]]), T([[0.0], [1]]), T([[1.0], [2]])
    q, current = np.array([[5 / 6, 1 / 6], [1 / 2, 1 / 2]]), np.array([[1 / 2, 1 / 2], [1 / 6, 5 / 6]])
    p = np.array([[25 / 27, 2 / 27], [1 / 3, 2 / 3]])  # q² over the column sums 4/3 and 2/3, normalised
    np.testing.assert_allclose(equations.student_t(z0, centres), q, rtol=1e-6)
    assert equations.node_loss(z, z0, centres).item() == pytest.approx((p * np.log(p / current)).sum() / 2)


def test_the_batch_loss_leaves_padding_out():
    x = T([[2.0, 0]])
    y, h, n = T([[[3.0, 4]]]), T([[[0.0, 1], [-1, 0]]]), T([[[-4.0, 3], [0, 5]]])
    cos_y, cos_h, cos_n = (equations.cosines(x, others) for others in (y, h, n))
    loss = equations.batch_loss(cos_y[:, 0], cos_h, T([[True, False]]), cos_n)
    assert loss.item() == pytest.approx(0.4 + 1 + (0.8 + 0) / 2)


@pytest.mark.parametrize(
    ("loss", "reached"),
    [(0, {"z", "log_delta"}), (1, {"z", "centres"}), (2, {"z"})],
    ids=["tem", "node", "batch"],
)
def test_each_loss_reaches_its_weights_and_only_the_nodes_of_the_batch(loss, reached):
    model, rng = untrained("tgc", example_events(2000), dimensions=8), np.random.default_rng(0)
    model.objective(2000, rng).parts(np.array([1500]), rng)[loss].backward()
    assert {name for name, weights in model.named_parameters() if weights.grad is not None} == reached
    assert model.z.grad.is_sparse and model.z.grad.coalesce().indices().numel() <= 2 * (1 + 3 + 2)


def test_negatives_in_a_bipartite_log_come_from_the_other_side():
    model, rng = untrained("tgc", example_events(300), dimensions=4), np.random.default_rng(0)
    for_sources, for_targets = model.objective(300, rng).negatives
    sides = model.history.nodes.sides
    assert set(sides[for_sources.sample(50, rng)]) == {1} and set(sides[for_targets.sample(50, rng)]) == {0}


def test_a_newcomer_starts_among_its_partners():
    model = tidegraph.fit(events_of([("a", "b", 0), ("c", "d", 1), ("a", "b", 2)]), "tgc", validation=0)
    model.observe(events_of([("new", "a", 3), ("c", "new", 4), ("new", "newer", 5)]))
    table = model.embed()
    z = dict(zip(table["node"].to_pylist(), np.array(table["embedding"].to_pylist()), strict=True))
    np.testing.assert_allclose(z["new"], (z["a"] + z["c"]) / 2, atol=1e-6)


def test_forgetting_blanks_the_weights():
    model = tidegraph.fit(events_of([("a", "b", 0), ("b", "c", 1)]), "tgc", validation=0)
    model.forget("b")
    assert model.model.z.any(1).tolist() == [False, True, False, True]


def test_a_basket_weighs_as_one_event_and_old_pairs_fade():
    basket = [(left, right, 0) for left, right in ("ab", "ac", "bc")]
    log_ = untrained("tgc", events_of([*basket, ("a", "d", 5), ("d", "a", 10), ("e", "e", 10)])).history.log
    graph = start.pair_graph(log_, 6, half_life=5 * SECOND).toarray()
    assert graph[1, 2] == graph[2, 1] == pytest.approx(log(1 + 1 / 2) / 4)
    assert graph[1, 4] == pytest.approx(log(1 + 2) * (1 / 2 + 1) / 2)
    assert 0 < graph[5].sum() < 1e-6


@given(seed=st.integers(0, 999), time=st.floats(0.5, 700))
def test_the_diffusion_is_the_matrix_exponential(seed, time):
    rng = np.random.default_rng(seed)
    graph = rng.random((8, 8)) ** 8
    walk, z = (graph + graph.T) / (graph + graph.T).sum(1, keepdims=True), rng.normal(size=(8, 2))
    expected = linalg.expm(-time * (np.eye(8) - walk)) @ z
    np.testing.assert_allclose(start.heat(sparse.csr_array(walk), z, time), expected, atol=1e-3)


def test_the_start_is_the_same_in_chunks(monkeypatch):
    log_ = untrained("tgc", example_events(600)).history.log

    def made():
        return start.starting_embeddings(log_, log_.ends.max() + 1, 20, 1e30, np.random.default_rng(0))

    monkeypatch.setattr(start, "MOST_ROUNDS", 0)
    monkeypatch.setattr(start, "FEWEST_ROUNDS", 2)
    whole = made()
    monkeypatch.setattr(start, "ROWS_AT_ONCE", 7)
    monkeypatch.setattr(products, "LINKS_AT_ONCE", 50)
    chunked = made()
    np.testing.assert_allclose(chunked @ chunked.T, whole @ whole.T, atol=1e-3)  # an axis may change its sign


def test_the_optimiser_takes_the_steps_of_sparse_adam():
    tables = [torch.ones(4, 2, requires_grad=True) for _ in range(2)]
    for table, kind in zip(tables, (DistinctRowsAdam, torch.optim.SparseAdam), strict=True):
        optimiser = kind([table], 0.1)
        for rows in ([2, 0], [0], [3, 2]):
            optimiser.zero_grad()
            torch.nn.functional.embedding(T(rows), table, sparse=True).pow(3).sum().backward()
            optimiser.step()
    assert torch.equal(*tables)


@pytest.mark.parametrize("event", [lambda n: ("hub", n, n), lambda n: (n, "hub", 0)], ids=["hub", "one time"])
def test_an_epoch_keeps_to_its_cap_and_a_step_to_its_batch(event):
    events, rng = events_of([event(n) for n in range(3000)]), np.random.default_rng(0)
    model = untrained("tgc", events, dimensions=2, centres=1, train_events=95, batch_size=10)
    objective = model.objective(3000, rng)
    next(objective.losses(rng)).backward()
    assert objective.steps == 10 and model.z.grad._nnz() <= 15 * 2 * (1 + 3 + 2)
    assert not model.z.grad.to_dense()[0].any()

"""DySAT against a dense version of its equations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from torch.nn import functional as F

import tidegraph
from tests.support import events_of, example_events, streams, untrained
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.graph.snapshots import Sample
from tidegraph.pipelines.models.dysat.objective import walk_loss

HEADS = 2
SMALL = {"dimensions": 6, "structural_heads": HEADS, "temporal_heads": HEADS, "period": 2, "steps": 4}


def dysat(rows, **settings):
    torch.manual_seed(0)
    return untrained("dysat", events_of(rows), **SMALL | settings).requires_grad_(False)


def by_head(function):
    """Head h owns every HEADS-th column from h."""
    return torch.stack([function(head, slice(head, None, HEADS)) for head in range(HEADS)], -1).flatten(-2)


def structural(model, ends):
    wx = model.static.weight
    weights = torch.eye(len(wx))
    for u, v in ends[ends[:, 0] != ends[:, 1]].tolist():
        weights[[u, v], [v, u]] += 1
    adjacency = weights / weights.sum(0).outer(weights.sum(0)).sqrt()

    def head(number, columns):
        as_u, as_v = model.structural.a[..., number] @ wx[:, columns].T
        e = F.leaky_relu(adjacency * (as_v[:, None] + as_u), 0.2)
        return F.elu(e.masked_fill(weights == 0, -torch.inf).softmax(1) @ wx[:, columns])

    return by_head(head)


def temporal(layer, z):
    """The last step's embedding, from z [nodes, steps, d]."""
    x = z + layer.position[: z.shape[1]].flip(0)
    q, k, v = layer.query(x[:, -1:]), layer.key(x), layer.value(x)
    h = by_head(lambda _, part: (q[..., part] @ k[..., part].mT / 3**0.5).softmax(2) @ v[..., part])[:, 0]
    return h + layer.feed_forward(h).relu()


@given(rows=streams())
def test_every_node_at_every_step_follows_the_equations(rows):
    model = dysat(rows)
    log, nodes = model.history.log, np.arange(len(model.history.nodes))
    periods = (log.time - log.time[0]) // (2 * SECOND)
    z = torch.stack([structural(model, log.ends[periods == step]) for step in range(periods[-1] + 1)[-4:]], 1)
    expected = torch.stack([temporal(model.temporal, z[:, : step + 1]) for step in range(z.shape[1])], 1)
    np.testing.assert_allclose(model.embed_steps(nodes)[1], expected, atol=1e-5)
    np.testing.assert_allclose(model.embed(nodes, log.time[-1] + 99 * SECOND), expected[:, -1], atol=1e-5)


def test_the_walk_loss_in_a_case_worked_by_hand():
    walk, negative = torch.tensor([[[1.0, 0.0], [2.0, 1.0], [0.0, 3.0]]]), torch.tensor([[[1.0, -1.0]]])
    neighbouring = torch.tensor([[[0, 1, 0], [1, 0, 1], [0, 1, 0]]]).bool()
    near = -torch.tensor([2.0, 3.0]).sigmoid().log().mean()
    far = -(1 - torch.tensor([1.0, 1.0, -3.0]).sigmoid()).log().mean()
    torch.testing.assert_close(walk_loss(walk, negative, neighbouring, 0.25), near + 0.25 * far)


def test_the_state_holds_finished_periods_and_whole_batches_of_the_open_one():
    model = dysat([(1, 2, step) for step in range(300)], period=100, batch_size=3)
    times = np.array([0, 8, 100, 101, 103, 195, 10_000]) * SECOND
    # 95 events into a snapshot, its batches have doubled once.
    assert model.state_position(times).tolist() == [0, 6, 100, 100, 102, 192, 300]


@pytest.mark.parametrize("loss", [{}, {"forecast_weight": 0, "negative_weight": 1}])
def test_it_learns_communities_and_places_a_newcomer_by_its_partners(loss):
    rng = np.random.default_rng(0)
    rows = [
        (f"{'ab'[step % 2]}{u}", f"{'ab'[step % 2]}{v}", step)
        for step, (u, v) in enumerate(rng.integers(8, size=(300, 2)))
    ]
    settings = {"validation": 0, "dimensions": 32, "snapshots": 4, "steps": 4}
    model = tidegraph.fit(events_of(rows), "dysat", pair_history=False, **settings | loss)
    model.observe(events_of([("new", f"b{turn % 8}", 300 + 25 * turn) for turn in range(12)]))
    for source, community in (("a0", "a"), ("b0", "b"), ("new", "b")):
        assert {name[0] for name in model.recommend(source, 4, 900)["target"].to_pylist()} <= {community, "n"}


def test_embeddings_by_step_cover_empty_periods_and_late_arrivals():
    rows = [("a", "b", 0), ("b", "c", 1), ("a", "d", 4), ("c", "d", 5)]
    model = tidegraph.fit(events_of(rows), "dysat", pair_history=False, epochs=1, validation=0, **SMALL)
    table = model.embed_steps(["a", "d"])
    assert table.select(["node", "step", "time"]).to_pydict() == {
        "node": ["a"] * 3 + ["d"] * 3,
        "step": [0, 1, 2] * 2,
        "time": [1, 1, 5] * 2,
    }
    latest = model.embed(["a", "d"], time=6)["embedding"].to_pylist()
    np.testing.assert_allclose(table["embedding"].to_pylist()[2::3], latest, atol=1e-6)


@pytest.mark.parametrize(
    "settings", [{"period": "1d"}, {"period": "1mo"}, {"snapshot_events": 70}, {"snapshots": 1}]
)
def test_it_trains_on_any_cut_of_the_log(settings):
    model = tidegraph.fit(
        example_events(300), "dysat", pair_history=False, epochs=1, dimensions=16, **settings
    )
    assert model.training.epochs[0].loss > 0
    assert len(model.recommend(k=1)) > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"period": "1d", "snapshots": 3}, "only one of"),
        ({"dimensions": 100}, "multiple of structural_heads"),
    ],
)
def test_settings_that_clash_are_refused(settings, message):
    with pytest.raises(tidegraph.SettingsError, match=message):
        tidegraph.fit(example_events(300), "dysat", pair_history=False, **settings)


def test_a_sample_of_equal_neighbours_gives_the_embedding_that_all_would():
    model = dysat([("hub", leaf, 0) for leaf in range(9)])
    model.static.weight[2:] = model.static.weight[2].clone()
    asked = model.snapshots([(0, 9)]), np.array([1]), np.array([0])
    sampled = model.at_steps(*asked, Sample(2, np.random.default_rng(0)))
    torch.testing.assert_close(sampled, model.at_steps(*asked))


@pytest.mark.parametrize(
    "event",
    [lambda n: ("hub", n, n), lambda n: (n, "hub", n), lambda n: (n, n // 50, 0)],
    ids=["source hub", "target hub", "one time"],
)
def test_past_the_cap_neither_an_epoch_nor_a_step_grows_with_the_log(event):
    few = {"train_events": 200, "walk_length": 3, "negatives": 1, "walks_per_step": 4, "steps": 2}
    for events in (500, 5000):
        model = untrained("dysat", events_of([event(n) for n in range(events)]), dimensions=16, **few)
        objective = model.objective(events, rng := np.random.default_rng(0))
        assert objective.steps in (100, 101)
        next(objective.losses(rng)).backward()
        # One walk with its negative and four links; each node reads itself and two neighbours in two snapshots.
        assert model.static.weight.grad._nnz() <= (3 + 1 + 4 * 3) * (1 + 2 * 2)

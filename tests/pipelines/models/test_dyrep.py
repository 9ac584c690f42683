"""DyRep against its equations, and its predicted times."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import tidegraph
from tests.support import events_of, example_events, streams, untrained
from tidegraph.pipelines.clock import SECOND
from tidegraph.pipelines.models.dyrep.associations import associate
from tidegraph.pipelines.models.dyrep.strengths import in_rounds, strengthen
from tidegraph.pipelines.models.dyrep.timing import recent_gaps

SMALL = {"dimensions": 4, "static_dimensions": 2, "batch_size": 4}
ROWS = [("a", "b", 0), ("a", "c", 1), ("b", "a", 3), ("d", "c", 4), ("a", "b", 8), ("c", "b", 9)]


def dyrep(events, **settings):
    torch.manual_seed(0)
    model = untrained("dyrep", events, **SMALL | settings).requires_grad_(False)
    model.intensity.form.normal_(0, 0.5)
    model.intensity.log_psi.normal_()
    return model


class PlainDyRep:
    """One node at a time, with S as dictionaries. Each event reads the state at its batch's start."""

    def __init__(self, model, stop):
        self.model, self.z, self.strengths, self.seen = model, {}, {}, {}
        for start, end in model.history.log.batches(model.settings.batch_size, 0, stop):
            results = [self.results(event) for event in range(start, end)]
            for (u, v), (z_u, z_v), rates in results:
                self.z |= {u: z_u, v: z_v}
                kind = int(v in self.strengths.get(u, {}))
                for node, partner in [(u, v), (v, u)] * (u != v):
                    self.strengthen(self.strengths.setdefault(node, {}), partner, rates[kind])

    def own(self, node):
        return self.z.get(node, self.model.start.sigmoid())

    def rates(self, u, v):
        layer, static = self.model.intensity, self.model.static.weight

        def g(u, v):
            z_u, z_v = (torch.cat([self.own(node), static[node]]) for node in (u, v))
            omega = torch.cat([layer.form[:, :-1, -1], layer.form[:, -1, :-1]], 1)
            pairwise = z_u @ layer.form[:, :-1, :-1] @ z_v * self.model.settings.bilinear
            return omega @ torch.cat([z_u, z_v]) + pairwise + layer.form[:, -1, -1]

        score = (g(u, v) + g(v, u)) / 2 if self.model.schema.undirected else g(u, v)
        return layer.log_psi.exp() * F.softplus(score / layer.log_psi.exp())

    def h(self, node):
        if not (row := self.strengths.get(node)):
            return torch.zeros(4)
        q = torch.tensor(list(row.values())).softmax(0)
        terms = [(q_i * self.model.cell.w_h(self.own(i))).sigmoid() for q_i, i in zip(q, row, strict=True)]
        return torch.stack(terms).amax(0)

    def results(self, event):
        log, embeddings = self.model.history.log, []
        (u, v), time = log.ends[event].tolist(), log.time[event]
        for own, other in ((u, v), (v, u)):
            delta = float(np.log1p(10 * (time - self.seen.get(own, time)) / self.model.schema.gap)) / 4
            inputs = torch.cat([self.h(other), self.own(own), torch.tensor([delta])])
            embeddings.append(self.model.cell.weights(inputs).sigmoid())
        self.seen |= {u: time, v: time}
        return (u, v), embeddings, self.rates(u, v).tolist()

    @staticmethod
    def strengthen(row, partner, rate):
        if partner not in row:
            row |= {
                other: max(value - (1 / len(row) - 1 / (len(row) + 1)), 0) for other, value in row.items()
            }
        row[partner] = 1 / len({*row, partner}) + rate
        total = sum(row.values())
        row |= {other: value / total for other, value in row.items()}


@given(rows=streams(), graph=st.sampled_from(["bipartite", "directed", "undirected"]), bilinear=st.booleans())
def test_embeddings_and_intensities_follow_the_equations(rows, graph, bilinear):
    model = dyrep(events_of(rows, graph), bilinear=bilinear)
    log = model.history.log
    plain, nodes, time = PlainDyRep(model, len(log)), np.arange(len(model.history.nodes)), log.time[-1] + 1
    np.testing.assert_allclose(
        model.embed(nodes, time)[:, :4], [plain.own(node) for node in nodes], atol=1e-5
    )
    expected = [[plain.rates(u, v).sum().log() for v in nodes] for u in nodes[:2]]
    np.testing.assert_allclose(model.score_all(nodes[:2], nodes, time), expected, atol=1e-4)


def test_strengths_in_a_case_worked_by_hand():
    neighbours, strengths = np.zeros((6, 3), np.int32), np.zeros((6, 3), np.float32)

    def row_after(partner, association, rate):
        changes = associate(neighbours, np.array([[1, partner]], np.int32), np.array([association]))
        strengthen(torch.from_numpy(strengths), changes, torch.full([len(changes.node)], rate))
        return {int(node): value for node, value in zip(neighbours[1], strengths[1], strict=True) if node}

    assert row_after(2, True, 0.7) == {2: 1}
    # 1/2 + 1 for the newcomer and 1 − (1 − 1/2) for the other, over their sum.
    assert row_after(3, True, 1.0) == {3: 0.75, 2: 0.25}
    assert (
        row_after(4, False, 9.0) == row_after(3, True, 9.0) == row_after(1, True, 9.0) == {3: 0.75, 2: 0.25}
    )
    assert row_after(2, False, 1.75) == {3: 0.25, 2: 0.75}
    assert row_after(4, True, 0.0) == pytest.approx({4: 4 / 12, 3: 1 / 12, 2: 7 / 12})
    # The row is full, so its oldest neighbour goes.
    assert row_after(5, True, 0.25) == pytest.approx({5: 7 / 12, 4: 4 / 12, 3: 1 / 12})
    assert neighbours[2:].tolist() == [[1, 0, 0]] * 4


@given(rows=streams(), width=st.integers(1, 6))
def test_strengths_changed_in_rounds_equal_those_changed_one_at_a_time(rows, width):
    rng, neighbours = np.random.default_rng(0), np.zeros((7, width), np.int32)
    singly, together = torch.zeros(2, 7, width)
    for batch in np.array_split(np.array(rows * 3, np.int32), 2):
        changes = associate(neighbours, batch[:, :2].copy(), rng.random(len(batch)) < 0.5)
        rates = torch.from_numpy(rng.random(len(changes.node), np.float32))
        strengthen(singly, changes, rates)
        in_rounds(together, changes, rates)
        torch.testing.assert_close(together, singly)


def test_kinds_come_from_the_log_or_else_from_a_pairs_first_event():
    def kinds(column, **settings):
        return dyrep(events_of(ROWS, **column), **settings).kinds(np.arange(6)).tolist()

    assert kinds({}) == [0, 0, 1, 0, 1, 0]
    assert kinds({"kind": ["talk"] * 5 + ["association"]}) == [1, 1, 1, 1, 1, 0]
    assert kinds({"kind": ["follow", "like", "talk"] * 2}, association_kinds="follow, like") == [0, 0, 1] * 2
    with pytest.raises(tidegraph.SettingsError, match=r"\['folow'\].*Choose from \['follow'\]"):
        kinds({"kind": ["follow"] * 6}, association_kinds="folow")


def test_ranking_by_density_integrates_from_the_later_of_the_last_events():
    by_rate, by_density = (dyrep(events_of(ROWS), rank_by=rule) for rule in ("intensity", "density"))
    question = np.array([1]), np.array([[3, 4]]), np.array([20 * SECOND])  # a with c, and with d
    rates = np.exp(by_rate.score(*question))
    elapsed = np.log1p(10 * np.array([20 - 9, 20 - 8]) * SECOND / by_rate.schema.gap)
    np.testing.assert_allclose(
        np.exp(by_density.score(*question)), rates * np.exp(-rates * elapsed), rtol=1e-4
    )


def test_the_loss_is_the_survival_integral_less_the_log_intensity():
    model, rng = dyrep(events_of(ROWS), samples=2, batch_size=6), np.random.default_rng(0)
    objective, log = model.objective(6, rng), model.history.log
    actual = next(objective.losses(np.random.default_rng(1)))
    draws = np.random.default_rng(1)
    sources, targets = (side.sample((6, 2), draws) for side in objective.sides)
    expected = []
    for event, (kind, waited) in enumerate([(0, 9), (0, 1), (1, 2), (0, 3), (1, 5), (0, 1)]):
        plain, (u, v) = PlainDyRep(model, event), log.ends[event].tolist()
        negatives = [(u, other) for other in targets[event]] + [(other, v) for other in sources[event]]
        total = sum(plain.rates(*pair).sum() for pair in negatives) / 2
        expected.append(
            total * np.log1p(10 * waited * SECOND / model.schema.gap) - plain.rates(u, v)[kind].log()
        )
    assert actual.item() == pytest.approx(np.mean(expected), rel=1e-4)


def test_recent_gaps_count_back_from_the_later_node():
    model = dyrep(events_of(ROWS))
    gaps = recent_gaps(
        model.history, model.schema, np.array([[4, 1], [4, 0], [0, 0]]), np.full(3, 20 * SECOND)
    )
    assert (gaps // SECOND).tolist() == [[12, 4, 5], [16, 9, 9], [9, 9, 9]]  # the span is 9


@pytest.mark.parametrize("text", ["src,dst,when\nb,d,x\nc,stranger,y\n", "b d\n", None])
def test_initial_associations_shape_the_state_and_are_saved(text, tmp_path):
    events, path = events_of(ROWS), tmp_path / "follows.csv"
    path.write_text(text or "")
    given = path if text else pa.table({"from": ["b"], "to": ["d"]})
    model = tidegraph.fit(
        events, "dyrep", pair_history=False, epochs=1, validation=0, associations=given, **SMALL
    )
    path.unlink()
    model.save(tmp_path / "model")
    loaded = tidegraph.load(tmp_path / "model").replay(events_of([("d", "b", 0), ("d", "a", 1)]))
    assert loaded.model.state["neighbours"][:5, 0].tolist() == [0, 0, 4, 0, 2]
    assert loaded.model.state["strengths"][:5].sum(1).tolist() == [0, 0, 1, 0, 1]
    assert loaded.model.kinds(np.arange(2)).tolist() == [1, 0]
    loaded.forget("d")
    assert not loaded.model.initial_neighbours.any()


@pytest.mark.parametrize(
    ("text", "message"), [("x,y\n1,2\n", "No initial association joins"), (None, "follows.csv")]
)
def test_associations_that_cannot_be_used_are_refused(text, message, tmp_path):
    if text:
        (tmp_path / "follows.csv").write_text(text)
    with pytest.raises(tidegraph.InputError, match=message):
        tidegraph.fit(
            events_of(ROWS), "dyrep", pair_history=False, validation=0, associations=tmp_path / "follows.csv"
        )


def test_predicted_times_tell_a_quick_pair_from_a_slow_one():
    rows = [("a", "b", step) for step in range(0, 3000, 10)] + [
        ("c", "d", step) for step in range(5, 3000, 50)
    ]
    earlier, later = events_of(sorted(rows, key=lambda row: row[2])).split(2500)
    model = tidegraph.fit(earlier, "dyrep", pair_history=False, epochs=2, batch_size=50)
    np.testing.assert_allclose(model.predict_time(["a", "c"], ["b", "d"]) - 2490, [10, 50], rtol=0.15)
    assert model.predict_time("stranger", "a")[0] > 2490
    errors = tidegraph.evaluate(model, later).own_measures
    assert errors["median_gap"]["time_error"] == pytest.approx(
        40 / 6
    )  # it says 10, and one event in six takes 50
    assert errors["model"]["time_error"] < 2


def test_predicted_times_are_on_the_logs_calendar_and_other_models_refuse():
    events = example_events(200)
    pair = events.table["source"][:1], events.table["target"][:1]
    model = tidegraph.fit(events, "dyrep", pair_history=False, epochs=1)
    assert events.clock.ticks(model.predict_time(*pair)[0]) > model.newest
    with pytest.raises(tidegraph.SettingsError, match="JODIE does not predict times"):
        tidegraph.fit(events, "jodie", pair_history=False, epochs=1).predict_time(*pair)

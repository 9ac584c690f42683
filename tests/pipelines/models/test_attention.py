import json

import numpy as np
import pytest
import torch
from scipy import sparse

import tidegraph
from tests.support import events_of, example_events
from tidegraph.pipelines.models.attention.bags import Bags
from tidegraph.pipelines.models.ranker import trial
from tidegraph.pipelines.models.ranker.columns import UNNAMED_COLUMNS
from tidegraph.pipelines.models.ranker.examples import Examples
from tidegraph.pipelines.recommending import reasons
from tidegraph.pipelines.signals.features import COLUMN

QUICK = {"validation": 0, "horizon": 0, "epochs": 2, "queries": 6000}
SIDE = 12


def sums(count, noise=False):
    """A user picks a row, a column, and then the cell at both: no count of pairs can tell which."""
    rng, rows = np.random.default_rng(0), []
    for user in range(count):
        row, column = rng.integers(SIDE, size=2)
        cell = rng.integers(SIDE) if noise else (row + column) % SIDE
        rows += [
            (user, item, 3 * user + step) for step, item in enumerate((f"r{row}", f"c{column}", f"x{cell}"))
        ]
    return events_of(rows, "bipartite", goal=[False, False, True] * count)


@pytest.fixture(scope="module")
def fitted():
    events = sums(40_000)
    return tidegraph.fit(events[:-600], **QUICK), events[-600:]


def test_the_trial_takes_the_encoder_where_it_helps_and_the_report_credits_it(fitted):
    model, later = fitted
    assert model.training.choices == {"encoder": "attention"}
    evaluation = tidegraph.evaluate(model, later)
    assert evaluation.metrics["mrr"] > 0.8
    assert evaluation.signals["next_event"][0]["signal"] == "The encoder's score"


def test_the_encoder_retrieves_explains_and_embeds(fitted):
    model, later = fitted[0].copy(), fitted[1]
    model.observe(later[:2])
    user, cell = later.table["source"][0].as_py(), later.table["target"][2].as_py()
    (source, target), ranker, time = model._pairs(user, cell), model.model, np.array([model.newest + 1])
    favourites = ranker.favourites(source, time)
    assert favourites[0, 0] == target
    ranks = [
        ranker.signals.candidates(source, time, 40, some)[0].tolist().index(target)
        for some in (favourites[:, :1], favourites[:, :0])
    ]
    assert ranks[0] < ranks[1]
    assert ranker.noted_scores(source, target[None], time, False, [])[1] > reasons.TYPICAL
    table = (
        model.embed([user, *(f"x{number}" for number in range(SIDE))])
        .to_pandas()
        .set_index("node")["embedding"]
    )
    assert table.drop(user).map(table[user].dot).idxmax() == cell


def test_the_trial_leaves_it_out_where_there_is_nothing_to_learn(monkeypatch):
    monkeypatch.setattr(trial, "FEWEST_EVENTS", 1000)
    model = tidegraph.fit(sums(6000, noise=True), **QUICK)
    assert model.training.choices == {"encoder": "none"} and model.model.encoder is None


@pytest.mark.parametrize(
    ("fall", "rise", "noise", "expected"),
    [(0.02, 0.05, 0.01, True), (0.02, 0, 0.01, False), (0.02, -0.1, 1, True), (0.001, 0.05, 0.01, False)],
    ids=["both gain", "no rank rises", "the ranks cannot tell", "the loss stays"],
)
def test_the_trial_asks_for_a_lower_loss_and_a_chance_of_better_ranks(fall, rise, noise, expected):
    alone = trial.Outcome(torch.ones(1000), torch.ones(1000))
    ranks = 1 + rise + noise * torch.tensor([-1.0, 1.0]).repeat(500)
    assert trial.is_worthwhile(trial.Outcome(alone.losses - fall, ranks), alone) is expected


def test_a_negative_above_the_true_target_stands_for_as_many_as_its_weight():
    weights, scores = torch.tensor([[7.0, 1, 8, 100]]), torch.tensor([[0.0, 1, 2, -1]])
    examples = Examples(torch.empty(1, 4, 0), weights.log(), torch.ones(1, 1))
    assert examples.reciprocal_ranks_among_all(scores).item() == pytest.approx(1 / 10)


def test_the_ranker_learns_no_score_that_the_encoder_gave_its_own_training_events():
    """In noise, an encoder that has learned the events by heart would look perfect."""
    rng = np.random.default_rng(0)
    events = events_of([(rng.integers(300), rng.integers(200), step) for step in range(4000)], "bipartite")
    eager = {"epochs": 40, "dropout": 0, "learning_rate": 0.01}
    model = tidegraph.fit(events, encoder="attention", encoder_settings=eager, **QUICK)
    without = tidegraph.fit(events, encoder="none", **QUICK)
    log, encoder = model.model.history.log[2000:], model.model.encoder
    assert encoder.score(log.source, log.ends[:, 1:], log.time).mean() > 1
    assert model.training.epochs[-1].loss > 0.95 * without.training.epochs[-1].loss


def test_bags_have_the_gradient_of_the_product():
    matrix = sparse.random_array((7, 5), density=0.4, format="csr", dtype=np.float32, random_state=0)
    table, weights = torch.randn(5, 3, requires_grad=True), torch.randn(7, 3)
    products = Bags(matrix, table.device) @ table, torch.from_numpy(matrix.toarray()) @ table
    torch.testing.assert_close(*products)
    torch.testing.assert_close(
        *(torch.autograd.grad((product * weights).sum(), table)[0] for product in products)
    )


def test_saved_weights_find_their_features_by_name(tmp_path):
    from safetensors.torch import load_file, save_file

    model = tidegraph.fit(example_events(), epochs=1, queries=300)
    model.save(tmp_path)
    manifest, weights = (
        json.loads((tmp_path / "model.json").read_text()),
        load_file(tmp_path / "weights.safetensors"),
    )
    width = len(manifest["features"])
    save_file(
        {name: value.flip(-1) if value.shape[-1:] == (width,) else value for name, value in weights.items()},
        tmp_path / "weights.safetensors",
    )
    (tmp_path / "model.json").write_text(json.dumps(manifest | {"features": manifest["features"][::-1]}))
    assert tidegraph.load(tmp_path).recommend() == model.recommend()
    (tmp_path / "model.json").write_text(
        json.dumps(manifest | {"features": ["later", *manifest["features"][1:]]})
    )
    with pytest.raises(tidegraph.InputError, match=r"feature 'later'.*Upgrade"):
        tidegraph.load(tmp_path)


def test_the_features_that_formats_1_and_2_leave_unnamed_come_first():
    assert list(COLUMN)[UNNAMED_COLUMNS - 1] == "calendar_same_hour"

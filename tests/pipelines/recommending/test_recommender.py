import json
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tidegraph
from tests.support import events_of, example_events
from tidegraph import InputError, SettingsError
from tidegraph.pipelines.example import example_log

ROWS = [(a, (a + 1 + step % 2) % 6, step) for step in range(60) for a in (step % 6,)]


def fit(**settings):
    return tidegraph.fit(events_of(ROWS), epochs=1, **settings)


def listed(model, source="0"):
    return set(model.recommend([source], k=10)["target"].to_pylist())


@pytest.fixture(scope="module")
def model():
    return fit()


def test_oneself_is_never_recommended_unless_allowed(model):
    assert listed(model) == set("12345")
    assert listed(fit(allow_self=True)) == set("012345")


def test_seen_pairs_can_be_excluded():
    assert listed(fit(allow_seen=False)) == set("2345")


def test_lists_are_read_from_files_and_saved_with_the_model(tmp_path):
    (tmp_path / "block.txt").write_bytes("\ufeff2\r\n\r\n 3 \r\n".encode())
    fit(allow=[1, "2", "4", "absent"], block=str(tmp_path / "block.txt")).save(tmp_path / "model")
    (tmp_path / "block.txt").unlink()
    assert listed(tidegraph.load(tmp_path / "model")) == {"1", "4"}


def test_ids_come_in_any_container(model):
    expected = model.score(["0", "1"], ["1", "3"])
    for ids in ([0, 1], np.array([0.0, 1.0]), pd.Series([0, 1]), pa.array(["0", "1"])):
        np.testing.assert_array_equal(model.score(ids, ["1", "3"]), expected)
    assert model.score("00", "1") == model.score("stranger", "1") != expected[0]


def test_empty_questions_get_empty_answers(model):
    assert (
        len(model.score([], []))
        == len(model.recommend([], reasons=True))
        == len(model.embed(["stranger"]))
        == 0
    )


def test_a_time_is_written_as_in_the_log():
    model = tidegraph.fit(example_events(200), epochs=1)
    moment = datetime(2024, 4, 2, 10, tzinfo=UTC)
    spellings = [
        moment,
        "2024-04-02 10:00",
        "2024-04-02T12:00+02:00",
        moment.timestamp(),
        np.datetime64("2024-04-02T10"),
    ]
    assert (
        len({model.score("user-1", "item-1", time=time)[0] for time in [*spellings, pd.Timestamp(moment)]})
        == 1
    )


def test_reasons_state_the_history():
    log = pd.DataFrame(
        {"user": ["ann"] * 3, "item": ["tea"] * 3, "time": ["2024-04-01", "2024-04-02", "2024-04-03"]}
    )
    model = tidegraph.fit(example_events(200), epochs=1)
    model.observe(tidegraph.read_events(log, graph="bipartite"))
    table = model.recommend(["ann", "stranger"], k=100, time="2024-04-05", reasons=True).to_pylist()
    reasons = {(row["source"], row["target"]): row["reason"] for row in table}
    assert reasons["ann", "tea"] == "3 times before, last 2 days ago"
    assert reasons["stranger", "tea"] == "unknown source; picked by 1 other"


def test_an_id_is_known_only_once_it_has_an_observed_event(model):
    replayed = model.replay(events_of(ROWS[:2]))
    table = replayed.recommend(["0", "5", "stranger"], k=1)
    assert table["known"].to_pylist() == replayed.knows([0, 5, "stranger"]).tolist() == [True, False, False]


def test_where_and_goal_apply_to_later_events_too():
    log = (
        example_log(400)
        .to_pandas()
        .assign(quantity=[1, -1] * 200, action=["buy", "buy", "view", "view"] * 100)
    )
    earlier, later = (tidegraph.read_events(part, graph="bipartite") for part in (log[:300], log[300:]))
    model = tidegraph.fit(earlier, epochs=1, where="quantity > 0", goal="action = 'buy'")
    model.observe(later)
    assert model.model.history.log.goal.tolist() == [True, False] * 100


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.score("0", "1", time=3), "before the newest observed event, at 59"),
        (lambda model: model.score("0", "1", time="soon"), "Cannot read the time"),
        (lambda model: model.score(["0", "1"], ["1", "2", "3"]), "2 sources and 3 targets"),
        (lambda model: model.score("0", "1", time=9e9), "too far apart"),
        (lambda model: model.score([None], ["1"]), "not an id"),
        (lambda model: model.recommend(k=0), "at least 1"),
        (lambda model: model.observe(pd.DataFrame()), "read_events"),
        (lambda model: model.observe(events_of(ROWS, "bipartite")), "for a directed log"),
        (lambda model: model.observe(example_events(50, "directed")), "not on the model's clock"),
    ],
)
def test_a_bad_question_is_explained_and_changes_nothing(model, ask, message):
    with pytest.raises(InputError, match=message):
        ask(model)
    assert len(model.model.history) == len(ROWS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"model": "gnn"}, "Unknown model"),
        ({"validation": 2}, "validation=2 is not allowed"),
        ({"horizon": "7d"}, "needs calendar times"),
        ({"horizon": "soon"}, "Write 7d"),
    ],
)
def test_a_bad_setting_is_explained(settings, message):
    with pytest.raises(SettingsError, match=message):
        fit(**settings)


def test_saving_never_replaces_other_files(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="folder of its own"):
        model.save(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_a_damaged_or_newer_model_is_refused(model, tmp_path):
    model.save(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="not a whole saved model"):
        tidegraph.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade tidegraph"):
        tidegraph.load(tmp_path)


def test_importing_the_package_loads_nothing_heavy():
    check = (
        "import sys, tidegraph; sys.exit(bool({'torch', 'numpy', 'duckdb', 'prefect'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0

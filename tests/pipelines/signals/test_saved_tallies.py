"""Tallies that start from their file equal those of a full replay, whatever has become of the log or the file."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import example_events
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.signals import Signals, bookmarks, cursor
from tidegraph.pipelines.signals.logarithm import take_logs

DATASET = prepare(example_events(graph="directed"))
LOG, SAVED_AT = DATASET.history.log, int(cursor.SAVED_AT * 800)


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Saved on the way to the 800th event."""
    monkeypatch.setattr(cursor, "FEWEST_SAVED", 100)
    features(LOG[:800], path := tmp_path / "cache" / "tallies")
    return path


@pytest.fixture
def starts(file, monkeypatch):
    """The positions that replays start from."""
    found, advance = [], cursor.advance
    monkeypatch.setattr(cursor, "advance", lambda *call: found.append(call[2]) or advance(*call))
    return found


def signals_of(log, file, schema=DATASET.schema):
    history = DATASET.history.with_log(log)
    history.cache = file and file.parent
    return Signals(history, schema)


def features(log, file=None, schema=DATASET.schema):
    nodes = np.arange(len(DATASET.history.nodes))
    times = np.full(len(nodes), log.time[-1] + 1)
    return signals_of(log, file, schema).features(nodes, np.tile(nodes, (len(nodes), 1)), times)


def changed(row):
    ends = LOG.ends.copy()
    ends[row] = ends[row, 0], ends[row, 1] % 20 + 1
    return replace(LOG, ends=ends)


@pytest.mark.parametrize(
    ("log", "start"),
    [
        (LOG, SAVED_AT),
        (changed(790), SAVED_AT),
        (changed(SAVED_AT - 1), 0),
        (LOG[np.arange(900) != 5], 0),
        (replace(LOG, goal=np.arange(900) != 5), 0),
        (LOG[:600], 0),
    ],
    ids=["appended", "late", "very late", "removed", "another goal", "shorter"],
)
def test_only_what_the_events_leave_standing_is_kept(file, starts, log, start):
    resumed = features(log, file)
    assert starts[0] == start and np.array_equal(resumed, features(log))


def test_other_scales_start_afresh(file):
    schema = DATASET.schema.model_copy(update={"gap": 3 * DATASET.schema.gap})
    assert np.array_equal(features(LOG, file, schema), features(LOG, None, schema))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-9],
        lambda content: content[:3000] + bytes([content[3000] ^ 64]) + content[3001:],
        lambda content: content.replace(b"[[", b"[[9", 1),
        lambda content: b"",
    ],
    ids=["cut short", "one bit", "a length", "empty"],
)
def test_a_damaged_file_is_replaced(file, starts, damage):
    file.write_bytes(damage(file.read_bytes()))
    assert np.array_equal(features(LOG, file), features(LOG)) and starts[0] == 0
    starts.clear()
    features(LOG, file)
    assert starts[0] > SAVED_AT


def test_a_full_disk_changes_no_answer(file, monkeypatch):
    def fail(*_):
        raise OSError

    file.unlink()
    monkeypatch.setattr(bookmarks, "_write", fail)
    signals = signals_of(LOG, file)
    signals.cursor.bookmark(880)
    question = LOG.source[890:], LOG.ends[890:], LOG.time[890:]
    assert np.array_equal(signals.features(*question), signals_of(LOG, None).features(*question))
    assert not file.exists()


def test_going_back_leaves_nothing_of_the_later_events(file):
    signals = signals_of(LOG, file)
    signals.cursor.bookmark(820)
    for first in (890, 760, 850, 300, 850):
        question = LOG.source[first:], LOG.ends[first:], LOG.time[first:]
        assert np.array_equal(signals.features(*question), signals_of(LOG, None).features(*question))


@given(st.lists(st.floats(0, 2.0**100, width=32), min_size=1))
def test_logs_are_right_to_single_precision(values):
    rows = np.array([[*values, 7]], np.float32)
    take_logs(rows, len(values))
    np.testing.assert_allclose(rows[0], [*np.log1p(values), 7], rtol=3e-7, atol=2e-7)

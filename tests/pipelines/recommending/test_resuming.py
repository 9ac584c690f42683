"""Memories from the cache answer as those of a full replay do."""

import numpy as np
import pytest

import tidegraph
from tests.support import example_events
from tidegraph.pipelines.recommending.resuming import FILE, resume_state
from tidegraph.pipelines.signals import cursor

EVENTS = example_events(600)


@pytest.mark.parametrize("name", ["tgn", "jodie", "dyrep"])
def test_only_a_whole_state_of_the_same_events_is_taken(name, tmp_path, monkeypatch):
    monkeypatch.setattr(cursor, "FEWEST_SAVED", 100)
    fitted = tidegraph.fit(EVENTS[:500], name, epochs=1, batch_size=20, pair_history=False, horizon=0)
    starts, update = [], type(fitted.model).update
    monkeypatch.setattr(type(fitted.model), "update", lambda *call: starts.append(call[1]) or update(*call))

    def first_start(events):
        replayed, resumed = fitted.replay(events), fitted.replay(events)
        expected = replayed.embed()["embedding"].to_pylist()
        starts.clear()
        resumed.model.history.cache = tmp_path
        resume_state(resumed.model)
        np.testing.assert_allclose(resumed.embed()["embedding"].to_pylist(), expected, atol=1e-6)
        resumed.model.bookmark(490)
        return min(starts)

    assert first_start(EVENTS[:500]) == 0 and first_start(EVENTS) > 400
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes()[:-200] + b"?" * 200)
    assert first_start(EVENTS) == 0 and first_start(EVENTS[1:]) == 0

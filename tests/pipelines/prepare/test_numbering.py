"""Going on from an earlier history must number the nodes exactly as starting afresh does."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import events_of, example_events, streams
from tidegraph.pipelines.ingest.event_file import EventFile
from tidegraph.pipelines.prepare import numbering, prepare


def same(one, other):
    return one[0].to_table() == other[0].to_table() and np.array_equal(one[1], other[1])


@given(streams(9), streams(9), st.integers(0, 40), st.sampled_from(["directed", "bipartite"]))
def test_whatever_has_become_of_the_later_rows(old, new, kept, graph):
    today = events_of(old[:kept] + [(*row[:2], 20 + row[2]) for row in new], graph)
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(numbering, "MOST_NEW", 0.99)
        prepare(events_of(old, graph)).history.save(Path(folder))
        assert same(numbering.numbered(today, Path(folder)), numbering.numbered(today))


def test_appended_events_are_numbered_by_themselves_unless_the_old_numbers_have_gaps(tmp_path, monkeypatch):
    monkeypatch.setattr("tidegraph.pipelines.ingest.event_file.ROWS_AT_ONCE", 30)
    events = example_events()
    file, history = EventFile.write([events], tmp_path / "log.parquet"), prepare(events[:850]).history
    history.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(numbering, "_afresh", None)
        continued = numbering.numbered(file, tmp_path)
    assert same(continued, numbering.numbered(events))
    history.with_log(history.log[1:]).save(tmp_path)
    assert same(numbering.numbered(events[1:], tmp_path), numbering.numbered(events[1:]))

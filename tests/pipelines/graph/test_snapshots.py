"""Where snapshots fall, and what they hold."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import STEPS, events_of, streams, with_columns
from tidegraph import SettingsError
from tidegraph.pipelines.clock import SECOND, Clock
from tidegraph.pipelines.graph import Dataset
from tidegraph.pipelines.graph.periods import PeriodIndex, Periods
from tidegraph.pipelines.graph.snapshots import Sample, Snapshot, prepared_snapshots
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.recommending import prepare_for

TIMES = ["2024-01-28T12:00", "2024-01-28T23:30", "2024-01-29T08:00", "2024-01-31T23:30", "2024-02-01T09:00"]


def log_of(rows):
    return prepare(events_of(rows)).history.log


@pytest.mark.parametrize(
    ("period", "zone", "sizes"),
    [
        ("1d", "UTC", [2, 1, 0, 1, 1]),
        ("1d", "Europe/Berlin", [1, 2, 0, 0, 2]),
        ("1w", "UTC", [2, 3]),  # the 29th is a Monday
        ("1mo", "UTC", [4, 1]),
        ("1mo", "Europe/Berlin", [3, 2]),
        ("3mo", "UTC", [5]),
        ("24h", "UTC", [3, 0, 0, 2]),  # from the first event
    ],
)
def test_periods_follow_the_calendar_and_keep_the_empty_ones(period, zone, sizes):
    times = pa.array([Clock().ticks(time) for time in TIMES])
    events = replace(with_columns(events_of([(1, 2, 0)] * 5), time=times), clock=Clock(zone=zone))
    period_index = PeriodIndex(Periods.parse(period, events.clock)).follow(prepare(events).history.log)
    assert [stop - start for start, stop in period_index.window(5, 12)] == sizes
    assert len(period_index) == len(sizes)


def test_a_count_never_divides_a_timestamp_and_a_window_ends_at_its_position():
    log = log_of([(1, 2, step) for step in (0, 1, 1, 1, 1, 1, 2, 3, 4)])
    period_index = PeriodIndex(Periods(2, "events")).follow(log)
    assert period_index.window(9, 12) == [(0, 6), (6, 8), (8, 9)]
    assert period_index.window(7, 1) == [(6, 7)]


@given(rows=streams(), cut=st.integers(1, 40), unit=st.sampled_from(["events", "ticks"]))
def test_a_timeline_does_not_depend_on_how_the_log_arrived(rows, cut, unit):
    log, periods = log_of(rows), Periods(3 if unit == "events" else 3 * SECOND, unit)
    whole, parts = PeriodIndex(periods).follow(log), PeriodIndex(periods).follow(log[:cut]).follow(log)
    assert parts.window(len(log), 50) == whole.window(len(log), 50)


@pytest.mark.parametrize(
    ("period", "clock", "message"),
    [
        ("1mo", STEPS, "needs calendar times"),
        ("0d", Clock(), "out of range"),
        ("often", Clock(), "1d, 1w or 1mo"),
    ],
)
def test_a_period_that_cannot_be_used_is_refused(period, clock, message):
    with pytest.raises(SettingsError, match=message):
        Periods.parse(period, clock)


def test_too_many_snapshots_are_refused():
    with pytest.raises(SettingsError, match="20,001 snapshots"):
        prepare_for(
            events_of([(1, 2, 0), (1, 2, 20_000)]), model_settings("dysat", {"period": 1, "validation": 0})
        )


@given(rows=streams())
def test_duckdb_builds_the_snapshots_that_a_model_goes_on_with(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    with patch("tidegraph.pipelines.prepare.snapshots.EVENTS_AT_ONCE", 7):
        prepare_for(events_of(rows), model_settings("dysat", {"period": 4, "validation": 0})).save(folder)
    dataset = Dataset.load(folder)
    built = prepared_snapshots(dataset.extras)
    assert sum(stop - start for start, stop in built) == len(rows)
    for (start, stop), snapshot in built.items():
        expected = Snapshot.of(dataset.history.log[start:stop])
        for column in ("source", "target", "weight"):
            np.testing.assert_array_equal(getattr(snapshot, column), getattr(expected, column))


STAR = [(1, 2, 0), (1, 3, 0), (3, 1, 0), (1, 3, 0), (4, 4, 0)]  # degrees with the self-loop: 5, 2, 4, 1


def test_links_are_normalised_and_a_hub_keeps_its_heaviest():
    snapshot = Snapshot.of(log_of(STAR))

    def links(most):
        rows, neighbours, values, _ = snapshot.attention_links(np.array([4, 1, 2]), most)
        return dict(zip(zip(rows.tolist(), neighbours.tolist(), strict=True), values, strict=True))

    heaviest = {(1, 1): 1 / 5, (1, 3): 3 / 20**0.5, (2, 2): 1 / 2, (2, 1): 1 / 10**0.5}
    assert links(1) == pytest.approx(heaviest)
    assert links(9) == pytest.approx(heaviest | {(1, 2): 1 / 10**0.5})


def test_walks_follow_links_by_weight():
    walks = Snapshot.of(log_of(STAR)).walks(np.full(2000, 2), 4, np.random.default_rng(0))
    assert (walks[:, [0, 1, 3]] == [2, 1, 1]).all()
    assert np.mean(walks[:, 2] == 3) == pytest.approx(0.75, abs=0.03)


def test_a_sample_of_links_stands_for_the_heaviest_alike():
    snapshot = Snapshot.of(log_of([(1, leaf, 0) for leaf in range(2, 9) for _ in range(leaf)]))
    links = snapshot.attention_links(np.ones(1000, int), 5, Sample(2, np.random.default_rng(0)))
    assert len(links.rows) == 1000 * (1 + 2)
    shares = np.bincount(links.neighbours, links.stands_for) / 1000
    assert shares == pytest.approx([0, 1, 0, 0, 1, 1, 1, 1, 1], abs=0.1)

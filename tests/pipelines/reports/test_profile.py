import shlex
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tidegraph
from tests.support import events_of, example_events
from tidegraph.pipelines.clock import Clock
from tidegraph.pipelines.ingest import select
from tidegraph.pipelines.reports import profile_log
from tidegraph.pipelines.reports.findings import findings

NODES = st.sampled_from("abcde")
ROWS = st.lists(st.tuples(NODES, NODES, st.integers(-20, 60)), min_size=1, max_size=30)


def found(events, **settings):
    return {finding.heading: finding for finding in findings(profile_log(events), settings)}


def followed(events, flag):
    """The events after a flag, as a shell would pass it."""
    option, condition = shlex.split(flag)
    return select(events, **{option.removeprefix("--"): condition})


@given(ROWS, st.sampled_from(["directed", "undirected", "bipartite"]))
def test_the_profile_agrees_with_counting_by_hand(rows, graph):
    rows = sorted(rows, key=lambda row: row[2])
    profile = profile_log(events_of(rows, graph))
    ends = [
        (source, target.upper() if graph == "bipartite" else target, time) for source, target, time in rows
    ]
    pair = frozenset if graph == "undirected" else tuple
    first = {pair(row[:2]): row[2] for row in reversed(ends)}
    acts = Counter(node for row in ends for node in row[: 2 if graph == "undirected" else 1])
    periods = profile["periods"]
    bounds = zip(periods["start"], [*periods["start"][1:], periods["end"]], strict=True)
    inside = [[row for row in ends if start <= row[2] < stop] for start, stop in bounds]

    assert periods["events"] == [len(part) for part in inside]
    assert periods["repeats"] == [sum(first[pair(row[:2])] < row[2] for row in part) for part in inside]
    assert sum(periods["events"]) == profile["events"] == len(rows)
    assert sum(periods["repeats"]) == profile["repeats"]
    assert sum(periods["new_nodes"]) == profile["nodes"] == len({node for row in ends for node in row[:2]})
    assert profile["pairs"] == len(first)
    assert profile["self_loops"] == sum(source == target for source, target, _ in ends)
    assert (profile["sources"], profile["sources_once"]) == (len(acts), Counter(acts.values())[1])


def test_weeks_begin_on_monday_and_the_parts_are_dated():
    profile = profile_log(example_events(900), (600, 750))
    assert (profile["period"], profile["periods"]["start"][0]) == ("7 days", "2024-01-01T00:00:00+00:00")
    assert {name: part["events"] for name, part in profile["parts"].items()} == {
        "training": 600,
        "validation": 150,
        "test": 150,
    }
    assert profile["first"] < profile["parts"]["validation"]["start"] < profile["parts"]["test"]["start"]


def test_periods_stay_few_over_the_whole_range_of_times():
    table = pa.table({"source": ["a", "b"], "target": ["b", "a"], "time": [-(9 * 10**18), 9 * 10**18]})
    for clock in (Clock(), Clock(calendar=False)):
        profile = profile_log(replace(events_of([("a", "b", 0)]), table=table, clock=clock))
        assert sum(profile["periods"]["events"]) == 2
        assert len(profile["periods"]["events"]) < 600


def test_an_ordinary_log_has_no_findings_and_its_profile_names_no_node():
    assert found(example_events()) == {}
    assert "user-" not in str(profile_log(example_events()))


@pytest.mark.parametrize("remedy", ["To keep them as context only", "To drop them"])
def test_the_flag_offered_for_negative_values_removes_exactly_them(tmp_path, remedy):
    amounts = ["1,5", "-2,25", "", "3", "-1"] * 4
    lines = [
        f"u{n % 2};i{n % 3};{n};{amount};{'-1' if n == 0 else 'note'}" for n, amount in enumerate(amounts)
    ]
    (tmp_path / "log.csv").write_text("\n".join(["user;item;time;Buyer's amount;remark", *lines]))
    events = tidegraph.read_events(tmp_path / "log.csv", time_unit="steps")

    finding = found(events)["Negative values count as successes"]
    assert "Buyer's amount in 8 events (40%)" in finding.meaning
    assert "remark" not in finding.meaning
    after = profile_log(followed(events, finding.remedies[remedy]))
    assert (after["negatives"], after["goal_events"]) == ([], 12)


def test_the_flag_offered_for_self_loops_keeps_the_present_condition():
    events = events_of([("a", "a", 0), ("a", "b", 1), ("a", "b", 2), ("a", "c", 3)])
    finding = found(events, where="target = 'a' OR target = 'b'")["25% of the events are self-loops"]
    assert followed(events, finding.remedies["To drop them"]).table["target"].to_pylist() == ["b", "b"]
    assert "--set allow_self=true" in finding.remedies.values()
    assert found(replace(events, graph="bipartite")) == {}


def test_sources_seen_once_and_pairs_that_never_repeat_are_pointed_out():
    events = events_of([(f"session{step}", "item", step) for step in range(10)])
    assert list(found(events)) == ["100% of the sources appear only once", "Pairs hardly ever repeat"]
    assert list(found(events, allow_seen=False)) == ["100% of the sources appear only once"]

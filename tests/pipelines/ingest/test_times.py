from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.logs import SECOND, utc
from tidegraph.pipelines.errors import InputError
from tidegraph.pipelines.ingest import read_events

MOMENT = utc(2024, 1, 31, 21, 30)


def log(times, column="time"):
    return pd.DataFrame({"user": "a", "item": "b", column: times})


def ticks(times, column="time", **settings):
    return read_events(log(times, column), **settings).table["time"].to_pylist()


@pytest.mark.parametrize(
    "written",
    [
        *(str(MOMENT // unit) for unit in (10**9, 10**6, 10**3, 1)),
        "1706736600.000",
        "1.7067366e9",
        " 1706736600 ",
        "2024-01-31T21:30:00Z",
        "2024-01-31 23:30:00+02:00",
        "2024-01-31 21:30:00 UTC",
        "2024/01/31 14:30:00 -0700",
        "2024-1-31 21:30",
        "31.01.2024 21:30",
        "1/31/24 9:30 PM",
        "31-JAN-24 21:30:00,000",
        "January 31st, 2024 at 9:30 p.m.",
        "Wed, 31 Jan 2024 21:30:00 GMT",
        "Wed Jan 31 22:30:00 +0100 2024",
        "[31/Jan/2024:16:30:00 -0500]",
        "20240131T213000Z",
        "20240131213000",
        "45322.8958333333",
    ],
)
def test_spellings_of_one_moment(written):
    events = read_events(log([written]))
    assert (events.table["time"].to_pylist(), events.clock.calendar) == ([MOMENT], True)


@pytest.mark.parametrize(
    "written",
    ["2023-02-29", "2024-01-31 25:00", "2024-01-31 10:00 EST", "24-01-15", "9999-12-31", "1.70674E+12", ""],
)
def test_what_is_no_time_is_rejected(written):
    with pytest.raises(InputError, match="1 × unreadable time"):
        ticks(["2024-01-30", "2024-01-31", written])


def test_long_fractions_durations_and_periods():
    assert ticks(["0." + "3" * 90]) == [333333333]
    assert ticks(pd.to_timedelta([1.5], unit="s")) == [1500000000]
    assert ticks(pd.period_range("2024-01-31", periods=1, freq="D")) == [utc(2024, 1, 31)]


def test_a_log_may_reach_back_before_1970():
    assert len(ticks([f"{year}-06-01" for year in range(1960, 2025)])) == 65


def test_whole_days():
    assert (
        ticks([20240131])
        == ticks([45322], "InvoiceDate")
        == ticks([45322], time_unit="excel")
        == [utc(2024, 1, 31)]
    )


@given(st.decimals(0, 10**8, places=12) | st.decimals(4 * 10**8, 17 * 10**8, places=7))
def test_numbers_are_exact_and_agree_with_the_clock(number):
    events = read_events(log([f"{number:f}"]), time_unit="s")
    assert (
        events.table["time"].to_pylist() == [round(Decimal(number) * SECOND)] == [events.clock.ticks(number)]
    )


@given(
    st.datetimes(datetime(1975, 1, 1), datetime(2025, 1, 1)),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%d %B %Y %I:%M:%S %p", "%b %d, %Y %H:%M:%S", "%Y.%m.%d %H:%M:%S"]),
)
def test_dates_agree_with_the_standard_library(moment, spelling):
    expected = int(moment.replace(microsecond=0, tzinfo=UTC).timestamp()) * SECOND
    assert ticks([moment.strftime(spelling)], day_first=True) == [expected]


@pytest.mark.parametrize(
    "times", [[0, 0.5, 1], [1990, 2000, 2024], [0, 45000, 113740399], [1.7e12, 1.7e12 + 1]]
)
def test_any_one_row_reads_on_the_clock_of_its_log(times):
    whole = read_events(log(times))
    for position, time in enumerate(times):
        part = read_events(log([time]))
        assert (part.clock, part.table["time"][0]) == (whole.clock, whole.table["time"][position])


def test_small_numbers_are_steps_unless_a_unit_is_named():
    assert not read_events(log([1, 2])).clock.calendar
    assert read_events(log([1, 2]), time_unit="s").clock.calendar
    assert ticks([1, 2], time_unit="h") == [3600 * SECOND, 7200 * SECOND]
    with pytest.raises(InputError, match="--time-unit"):
        ticks([5 * 10**10])


def test_the_zone_applies_only_to_times_without_an_offset():
    for times in (["2024-01-31 22:30"], ["31 Jan 2024 22:30"], pd.to_datetime(["2024-01-31 22:30"])):
        assert ticks(times, timezone="Europe/Berlin") == [MOMENT]
    aware = pd.to_datetime(["2024-01-31 21:30Z"]).tz_convert("Asia/Tokyo")
    assert (
        ticks(aware, timezone="Europe/Berlin")
        == ticks(["2024-01-31T21:30Z"], timezone="Europe/Berlin")
        == [MOMENT]
    )
    assert ticks(["2024-10-27 02:30"], timezone="Europe/Berlin") == [utc(2024, 10, 27, 0, 30)]


@pytest.mark.parametrize(("telling", "expected"), [("13/02/2024", (2, 1)), ("02/13/2024", (1, 2))])
def test_a_later_file_settles_the_order_of_day_and_month(telling, expected):
    events = read_events([log(["01/02/2024"]), log([telling])])
    assert events.table["time"].to_pylist() == [utc(2024, *expected), utc(2024, 2, 13)]


def test_an_open_or_mixed_order_of_day_and_month_stops():
    with pytest.raises(InputError, match=r"01/02/2024.*day_first=true"):
        ticks(["01/02/2024"])
    with pytest.raises(InputError, match=r"13/02/2024.*02/13/2024"):
        read_events([log(["13/02/2024"]), log(["02/13/2024"])])


def test_a_date_and_a_clock_in_two_columns(read):
    assert read("user,item,Date,Time\na,b,2024-01-31,21:30\n").table["time"].to_pylist() == [MOMENT]


@pytest.mark.parametrize(
    ("stray", "reason"), [(4 * 10**9, "in the future"), (0, "far outside"), (10**9, "far outside")]
)
def test_stray_times_are_rejected_unless_kept(stray, reason):
    times = [1700000000 + 3600 * hour for hour in range(30)] + [stray]
    with pytest.raises(InputError, match=f"(?s)1 × time {reason}.*line 31"):
        ticks(times)
    assert len(ticks(times, max_rejected=0.1)) == 30
    assert len(ticks(times, keep_outliers=True)) == 31

import duckdb
import pytest

from tests.support import example_events
from tidegraph.pipelines.duck import connect_shared
from tidegraph.pipelines.ingest.event_file import open_log
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.reports import profile_log


def test_logs_that_are_open_at_once_stay_apart():
    events = example_events(300)
    with open_log(events) as whole, open_log(events[:7]) as part:
        assert [db.sql("SELECT count(*) FROM log").fetchall() for db in (whole, part)] == [[(300,)], [(7,)]]


def test_nothing_of_a_log_is_left_in_the_shared_database():
    events = example_events(300)
    prepare(events), profile_log(events)
    with connect_shared() as db:
        assert db.sql("SHOW ALL TABLES").fetchall() == []
        assert db.sql("SELECT current_setting('TimeZone')").fetchall() == [("UTC",)]
        with pytest.raises(duckdb.CatalogException):
            db.sql("SELECT period(0)")

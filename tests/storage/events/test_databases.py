import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs import rows, utc
from tests.postgres import PASSWORD
from tests.services import free_port
from tests.storage.events.logs import account, stored_text
from tests.warehouses import Database
from tidegraph.pipelines.errors import InputError, SettingsError, UnreachableError
from tidegraph.pipelines.ingest import LogSettings, read_events
from tidegraph.storage.events import EventStore

QUERY = "SELECT * FROM clicks -- all of them"


def add(database, *days, state="new"):
    values = ", ".join(f"('ann', 'tea', '2024-{day} 09:00:00', '{state}')" for day in days)
    database.run(
        "CREATE TABLE IF NOT EXISTS clicks (user_id TEXT, item TEXT, time TIMESTAMP, state TEXT)",
        f"INSERT INTO clicks VALUES {values}",
    )


def night(store, database, replace=False, **given):
    return store.ingest(database.url, LogSettings.parse({"query": QUERY} | given), replace)


def test_a_night_reads_only_the_overlap_and_misses_no_late_row(store, database):
    add(database, "01-01", "02-01", "03-01")
    assert account(night(store, database)) == (3, 0, 0)
    add(database, "02-28", "03-01", "03-02")
    assert account(night(store, database)) == (3, 1, 0)
    add(database, "01-15")
    result = night(store, database)
    assert account(result) == (1, 6, 0) and "gained 1 rows" in str(result)
    assert account(night(store, database)) == (0, 4, 0)
    assert PASSWORD not in stored_text(store)


def test_undo_takes_the_watermark_back(store, database):
    add(database, "01-01")
    night(store, database)
    add(database, "02-01", "03-01")
    night(store, database)
    store.undo()
    assert night(store, database).events == 3


def test_a_changed_row_replaces_its_event_and_a_purged_one_stays(store, database):
    add(database, "03-01", "03-02")
    night(store, database)
    database.run("DELETE FROM clicks")
    assert night(store, database).counts()["events"] == 2
    add(database, "03-02", state="paid")
    assert night(store, database).replaced == 1
    assert rows(store.read(), "state") == [("new",), ("paid",)]


def test_a_purged_row_is_not_taken_for_a_change_of_its_twin(store, sqlite):
    for state in ("purged", "kept", "new"):
        add(sqlite, "03-01", state=state)
    night(store, sqlite)
    sqlite.run("DELETE FROM clicks WHERE state = 'purged'")
    assert night(store, sqlite).replaced == 0
    sqlite.run("UPDATE clicks SET state = 'paid' WHERE state = 'new'")
    assert (night(store, sqlite).replaced, len(store.read())) == (1, 3)


def test_a_serial_number_as_the_watermark(store, database):
    def add_row(number, time):
        database.append("clicks", pa.table({"n": [number], "user": ["ann"], "item": ["tea"], "time": [time]}))

    for number in (1, 5, 9):
        add_row(number, 1700000000 + number)
    night(store, database, watermark="n", overlap=1)
    add_row(10, 1690000000)
    assert account(night(store, database)) == (1, 1, 0)
    with pytest.raises(InputError, match="no watermark 'm'"):
        night(store, database, watermark="m")


@settings(max_examples=6)
@given(
    nights=st.lists(st.lists(st.integers(13, 28), min_size=1, max_size=4), min_size=2, max_size=3),
    spelling=st.sampled_from(["2024-01-{}", "{}/01/2024", "17000{}000", "{}"]),
)
def test_however_rows_come_each_is_stored_once(tmp_path_factory, nights, spelling):
    folder = tmp_path_factory.mktemp("nights")
    store, database, count = EventStore(folder / "events"), Database(f"sqlite:///{folder}/shop.db"), 0
    for days in nights:
        times = [spelling.format(day) for day in days]
        database.append(
            "clicks", pa.table({"user": ["a"] * len(days), "item": ["x"] * len(days), "time": times})
        )
        assert night(store, database, overlap=2).events == (count := count + len(days))


def test_postgres_types(postgres):
    query = """SELECT n::numeric(38, 10) AS user, '10.0.0.1'::inet AS item, '2024-01-31 23:30+02'::timestamptz AS time,
               12.5::money AS price, '{"a": 1}'::jsonb AS extra, 'infinity'::date AS until, row(1, 2) AS pair,
               '1 day'::interval AS stay, gen_random_uuid() AS tag, 1 AS tag FROM generate_series(0, 10, 10) AS n"""
    events = read_events(postgres.url, query=query, features="price")
    assert rows(events, "source", "target", "time", "features") == [
        (user, "10.0.0.1/32", utc(2024, 1, 31, 21, 30), [12.5]) for user in ("0", "10")
    ]


def test_an_sqlite_column_of_mixed_types_keeps_its_digits(sqlite):
    sqlite.run(
        "CREATE TABLE clicks (user, item, time)",
        f"INSERT INTO clicks VALUES ({2**60 + 1}, 1, 1700000000.25), (NULL, 2, 1700000001), ('ann', 3, '1700000002')",
    )
    assert rows(read_events(sqlite.url, query=QUERY))[0] == (str(2**60 + 1), "1", 1700000000_250000000)


def test_the_node_table_from_a_database(database):
    add(database, "03-01")
    events = read_events(
        database.url, query=QUERY, nodes=database.url, node_query="SELECT 'tea' AS item, 'Tea' AS name"
    )
    assert events.nodes["name"].to_pylist() == ["Tea"]


def test_a_query_changes_nothing(database):
    add(database, "03-01")
    with pytest.raises(SettingsError, match="takes a query"):
        read_events(database.url)
    for query in (
        "DELETE FROM clicks",
        "SELECT * FROM missing",
        "SELECT 1) AS a; DROP TABLE clicks; SELECT (1",
    ):
        with pytest.raises(InputError, match="refuses"):
            read_events(database.url, query=query)
    assert len(database.rows("SELECT * FROM clicks")) == 1


@pytest.mark.parametrize("password", ["wrong-one", "wro%zzng", "wro/ng?x"])
def test_a_wrong_password_is_bad_input_and_is_not_shown(postgres, no_waiting, password):
    with pytest.raises(InputError) as refusal:
        read_events(postgres.url.replace(PASSWORD, password), query=QUERY)
    assert "wro" not in str(refusal.value)


def test_a_database_that_is_down_or_goes_down_is_unreachable(postgres, no_waiting):
    with pytest.raises(UnreachableError, match="refused"):
        read_events(f"postgresql://ann:{PASSWORD}@127.0.0.1:{free_port()}/shop", query=QUERY)
    with pytest.raises(UnreachableError, match="terminating"):
        read_events(postgres.url, query="SELECT pg_terminate_backend(pg_backend_pid())")


def test_what_is_missing_is_named(sqlite):
    with pytest.raises(InputError, match="Install adbc-driver-nosuch"):
        read_events("nosuch://host/shop", query=QUERY)
    with pytest.raises(InputError, match="no database at"):
        read_events(sqlite.url, query=QUERY)
    add(sqlite, "03-01")
    with pytest.raises(InputError, match="no such column: connect_time"):
        read_events(sqlite.url, query="SELECT connect_time FROM clicks")
    with pytest.raises(InputError, match="Name it as sqlite:////"):
        read_events(sqlite.url.removeprefix("sqlite:///"), query=QUERY)

import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs import rows
from tests.storage.events.logs import account, sql
from tidegraph.pipelines.errors import InputError
from tidegraph.pipelines.ingest import LogSettings, read_events
from tidegraph.storage.events import EventStore


def clicks(*users):
    times = [datetime(2024, 3, 1, tzinfo=UTC)] * len(users)
    return pa.table({"user": users, "item": ["tea"] * len(users), "time": times, "price": [2.5] * len(users)})


def append(path, *users, **options):
    write_deltalake(path, clicks(*users), mode="append", partition_by=["user"], **options)


def users(store):
    return sorted(store.read().table["source"].to_pylist())


def test_nights_follow_the_tables_version(store, tmp_path):
    def night():
        return store.ingest(tmp_path / "lake", LogSettings())

    append(path := tmp_path / "lake" / "clicks", "ann@shop", "bob")
    assert account(night()) == (2, 0, 0) and account(night()) == (0, 0, 0)
    append(path, "ann@shop", None)
    assert account(night()) == (1, 0, 1)
    DeltaTable(path).optimize.compact()
    assert account(night()) == (0, 3, 1)
    DeltaTable(path).delete("user = 'bob'")
    assert (night().replaced, users(store), store.totals().nodes) == (1, ["ann@shop"] * 2, 2)
    store.undo()
    assert "bob" in users(store) and night().replaced == 1
    assert len(sql(store, "FROM rejected")) == 1
    DeltaTable(path).delete("user IS NULL")
    assert (night().events, sql(store, "FROM rejected")) == (2, [])


def test_a_table_is_followed_when_it_is_moved_or_made_anew(store, tmp_path):
    def night():
        store.ingest(path, LogSettings())
        return users(store)

    path = tmp_path / "lake" / "old"
    append(path, "x", "b")
    night()
    shutil.rmtree(path)
    append(path, "a", "b")
    assert night() == ["a", "b"]
    append(path, "b")
    assert night() == ["a", "b", "b"]
    path = shutil.copytree(path, path.with_name("new"))
    with pytest.raises(InputError, match="same Delta table"):
        store.ingest(path.parent, LogSettings())
    DeltaTable(path).delete("user = 'a'")
    assert night() == ["b", "b"]


def test_only_the_tables_own_rows_leave(store, ingest, tmp_path):
    ingest("cy,tea,2024-03-01,1\n")
    for user in ("ann", "bob"):  # another table in the same place
        shutil.rmtree(tmp_path / "clicks", ignore_errors=True)
        append(tmp_path / "clicks", user)
        store.ingest(tmp_path / "clicks", LogSettings())
    assert users(store) == ["bob", "cy"]


@settings(max_examples=5)
@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "delete", "update"]), st.sampled_from("ab")), min_size=2, max_size=4
    )
)
def test_the_store_holds_what_the_table_does(tmp_path_factory, changes):
    folder = tmp_path_factory.mktemp("lake")
    store, path = EventStore(folder / "events"), folder / "clicks"
    append(path, "a", "b", "c", configuration={"delta.enableDeletionVectors": "true"})
    for change, user in changes:
        if change == "add":
            append(path, user)
        elif change == "delete":
            DeltaTable(path).delete(f"user = '{user}'")
        else:
            DeltaTable(path).update({"price": "price + 1"}, predicate=f"user = '{user}'")
        store.ingest(path, LogSettings())
        table = pa.table(DeltaTable(path).scan()).to_pylist()
        assert sorted(rows(store.read(), "source", "price")) == sorted(
            (row["user"], str(row["price"])) for row in table
        )


def test_a_delta_table_in_a_bucket(store, s3, tmp_path):
    s3.mkdir("lake")
    for count in (1, 2):
        append("s3://lake/clicks", "ann@shop")
        result = store.ingest("s3://lake/clicks", LogSettings())
        assert (result.read, result.events) == (1, count)


@pytest.mark.parametrize("piece", ["user=ann", "*/*.parquet"])
def test_a_piece_of_a_delta_table_is_refused(tmp_path, piece):
    append(tmp_path / "clicks", "ann")
    with pytest.raises(InputError, match="piece of a Delta table"):
        read_events(tmp_path / "clicks" / piece)
    assert len(read_events(tmp_path / "cl*")) == 1


@pytest.mark.parametrize(
    ("mark", "kind"), [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_other_lake_tables_are_never_globbed(tmp_path, mark, kind):
    for file in (mark, "data/0.parquet"):
        (tmp_path / file).parent.mkdir()
        pq.write_table(clicks("ann"), tmp_path / file)
    for log in (tmp_path, tmp_path / "data" / "*.parquet"):
        with pytest.raises(InputError, match=kind):
            read_events(log)

import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tidegraph.pipelines.errors import InputError
from tidegraph.pipelines.ingest.feeds import adbc
from tidegraph.storage.copies.contents import Contents
from tidegraph.storage.copies.databases import copy_to_database
from tidegraph.storage.copies.folders import copy_to_folder


@pytest.fixture
def release(tmp_path):
    def release(number, **more):
        (folder := tmp_path / f"release{number}").mkdir()
        table = pa.table(
            {"node": [f"ann{number}'; --"], "embedding": pa.array([[0.5]], pa.list_(pa.float32()))} | more
        )
        for name in ("lists", "nodes"):
            pq.write_table(table, folder / f"{name}.parquet")
        return Contents("ours", f"{number}-run", {path.stem: path for path in sorted(folder.iterdir())})

    return release


def cut_short(contents):
    return replace(
        contents, tables=contents.tables | {"nodes": contents.tables["nodes"].with_name("missing")}
    )


def test_a_database_gets_all_of_a_release_or_none(database, release):
    first, second, both = release(1), release(2), "SELECT lists.node AS a, nodes.node AS b FROM lists, nodes"
    assert copy_to_database(database.url, first) and not copy_to_database(database.url, first)
    database.run(f"CREATE VIEW pairs AS {both}")
    with pytest.raises(InputError):
        copy_to_database(database.url, cut_short(second))
    assert database.rows("SELECT * FROM pairs") == [("ann1'; --",) * 2]
    copy_to_database(database.url, second)
    assert database.rows("SELECT * FROM pairs") == [("ann2'; --",) * 2]
    database.run("DROP VIEW pairs")
    copy_to_database(database.url, release(3, score=[1]))
    assert database.rows("SELECT embedding, score FROM nodes") in ([([0.5], 1)], [("[0.5]", 1)])


def test_a_readers_transaction_keeps_its_release(postgres, release):
    copy_to_database(postgres.url, release(1))
    with adbc.connected(postgres.url) as reader:
        before = adbc.fetch(reader, "SELECT node FROM lists")
        copy_to_database(postgres.url, release(2))
        assert adbc.fetch(reader, "SELECT node FROM nodes") == before


def test_replaced_rows_leave_no_trace_in_an_sqlite_file(sqlite, release):
    copy_to_database(sqlite.url, release(1, note=["zoe " * 5000]))
    copy_to_database(sqlite.url, release(2, note=[""]))
    assert b"zoe" not in adbc.sqlite_path(sqlite.url).read_bytes()


def test_nobody_elses_tables_are_replaced(database, release, tmp_path):
    contents = release(1)
    database.run("CREATE TABLE nodes (own TEXT)")
    with pytest.raises(InputError, match="tables of its own named nodes"):
        copy_to_database(database.url, contents)
    database.run("DROP TABLE nodes")
    for copy in (
        lambda each: copy_to_database(database.url, each),
        lambda each: copy_to_folder(f"{tmp_path}/bi", each, ()),
    ):
        copy(contents)
        with pytest.raises(InputError, match="Another workspace"):
            copy(replace(contents, workspace="theirs"))


def test_a_folders_pointer_moves_only_to_a_whole_release(s3, release):
    def releases():
        s3.invalidate_cache()
        current = json.loads(s3.cat("boards/shop/current.json"))["folder"]
        return current, sorted(name.split("/")[-1] for name in s3.ls("boards/shop/releases"))

    url, first, second = "s3://boards/shop", release(1), release(2)
    with pytest.raises(InputError, match="404"):
        copy_to_folder(url, first, ())
    s3.mkdir("boards")
    s3.pipe("boards/shop/releases/notes.txt", b"mine")
    copy_to_folder(url, first, ())
    with pytest.raises(InputError):
        copy_to_folder(url, cut_short(second), [1])
    assert releases()[0] == "releases/1-run"
    copy_to_folder(url, second, [1])
    assert releases() == ("releases/2-run", ["1-run", "2-run", "notes.txt"])
    assert not copy_to_folder(url, second, ())
    assert releases()[1] == ["2-run", "notes.txt"]

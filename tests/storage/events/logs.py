"""Small logs, and ways to look into a store."""

import pyarrow.parquet as pq

from tidegraph.pipelines.duck import connect

HEADER = "user,item,time,price\n"
MONDAY = "ann,tea,1,2.0\nann,tea,1,2.0\nbob,jam,2,3.5\n"
TUESDAY = "bob,tea,3,2.0\ncy,jam,4,3.5\n"
WEDNESDAY = "dee,tea,5,2.0\n"


def account(result):
    return result.added, result.duplicates, result.rejected


def sql(store, query):
    with connect() as connection:
        store.attach(connection)
        return connection.sql(query).fetchall()


def stored_bytes(store):
    return {path: path.read_bytes() for path in store.folder.rglob("*") if path.is_file()}


def stored_text(store):
    return "".join(
        str(pq.ParquetFile(path).read().to_pydict()) if path.suffix == ".parquet" else content.decode()
        for path, content in stored_bytes(store).items()
    )

"""Logs whose ids format 2 spelled differently. `tests/released/format-2/odd-ids` has the stores that it made."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

# The id that each store has forgotten, as it was spelled then and as it is now.
FORGOTTEN = {
    "decimal": ("2.0000000000", "2"),
    "binary": ("626f62", "bob"),
    "partitions": ("bob%40shop.example", "bob@shop.example"),
    "lists": ("bob", "bob"),
}
KEPT = {
    "decimal": ["0", "1"],
    "binary": ["ann", "ff00"],
    "partitions": ["ann@shop.example", "cy"],
    "lists": ["ann", "cy"],
}


def write_logs(folder):
    def table(users):
        return pa.table({"user": users, "item": ["tea"] * len(users), "time": range(len(users))})

    folder.mkdir()
    pq.write_table(table(pa.array(map(Decimal, range(3)), pa.decimal128(38, 10))), folder / "decimal")
    pq.write_table(table([b"ann", b"\xff\x00", b"bob"]), folder / "binary")
    pq.write_to_dataset(
        table(["ann@shop.example", "cy", "bob@shop.example", None]), folder / "partitions", ["user"]
    )
    records = [{"user": user, "item": "tea", "time": 1} for user in (["ann", "bob", "cy"], "bob", "NULL")]
    (folder / "lists").write_text("\n".join(map(json.dumps, records)) + "\n")
    return {kind: folder / kind for kind in FORGOTTEN}

import pyarrow as pa
import pyarrow.parquet as pq

from tidegraph.pipelines.graph.directory import Directory


def test_a_stored_node_table_that_lists_sources_can_be_saved_without_their_columns(tmp_path):
    listed = pa.table({"node": ["ann", "tea"], "side": ["source", "target"], "column.country": ["FR", "IN"]})
    stored = listed.cast(pa.schema(field.with_nullable(False) for field in listed.schema))
    pq.write_table(Directory().updated(stored).table, tmp_path / "nodes.parquet")
    assert pq.read_table(tmp_path / "nodes.parquet")["column.country"].to_pylist() == [None, "IN"]

import numpy as np
import pandas as pd
import pytest

from tests.support import split_70_15_15
from tidegraph.pipelines.ingest import LogSettings, assembly, event_file, select
from tidegraph.pipelines.reports import profile_log
from tidegraph.storage.events import EventStore


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_log_streamed_in_pieces_is_prepared_as_one_in_memory(tmp_path, monkeypatch, shuffled):
    rng, store = np.random.default_rng(0), EventStore(tmp_path / "store")
    log = pd.DataFrame({name: rng.integers(40, size=300) for name in ("user", "item", "time")})
    log["kind"], log["price"] = rng.choice(["view", "buy"], 300), rng.normal(size=300).round(2)
    log["file_row_number"] = log["position"] = rng.permutation(300) - 9  # names that DuckDB and we use, too
    log = log if shuffled else log.sort_values("time")
    for number in range(5):
        log[60 * number : 60 * (number + 1)].to_csv(tmp_path / f"{number}.csv", index=False)
    store.ingest(
        [tmp_path / "*.csv"], LogSettings.parse({"graph": "bipartite", "kind": "kind", "features": ["price"]})
    )
    for module in (assembly, event_file):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 70)

    conditions = "position <> 5", "kind = 'buy'"
    streamed, whole = (
        store.write_event_file(tmp_path / "all.parquet", *conditions),
        select(store.read(), *conditions),
    )
    assert [len(piece) for piece in streamed] == [70, 70, 70, 70, 19]
    assert profile_log(streamed) == profile_log(whole) and len(profile_log(whole)["negatives"]) == 3
    ours, theirs = split_70_15_15(streamed), split_70_15_15(whole)
    assert (ours.schema, ours.train_stop) == (theirs.schema, theirs.train_stop)
    assert ours.history.nodes.to_table() == theirs.history.nodes.to_table()
    np.testing.assert_equal(vars(ours.history.log), vars(theirs.history.log))

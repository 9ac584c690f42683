import numpy as np
import pyarrow as pa

from tests.support import events_of, untrained
from tidegraph.pipelines.recommending import Eligibility, Recommender, shards


def test_shards_add_up_to_the_whole_tables_though_the_sides_share_ids(monkeypatch):
    monkeypatch.setattr(shards, "NODES_IN_SHARD", 7)
    ends = np.random.default_rng(0).integers(20, size=(200, 2))
    model = untrained("ranker", events_of([(*pair, step) for step, pair in enumerate(ends)], "bipartite"))
    served = Recommender("ranker", model, Eligibility.read(model.settings), None)

    parts, whole = list(shards.all_recommendations(served, 3)), served.recommend(k=3, reasons=True)
    assert [len(part) for part in parts] == [21, 21, 18]
    assert pa.concat_tables(parts).drop_columns("score") == whole.drop_columns("score")
    assert pa.concat_tables(shards.all_embeddings(served)) == served.embed()

"""The answers for all nodes, a shard at a time, so that no table need fit in memory whole."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..graph.arrays import slices
from .answers import Asked, with_names
from .recommender import Recommender

NODES_IN_SHARD = 25_000
ROWS_IN_SHARD = 1_000_000


def source_shards(recommender: Recommender, k: int) -> list[pa.Array]:
    """The ids of all sources. The cuts follow from the model and `k` alone, and there is always one shard."""
    history = recommender.model.history
    sources = history.nodes.decode(history.known_sources(len(history)))
    size = _shard_size(recommender, k)
    return [sources[first : first + size] for first in range(0, max(len(sources), 1), size)]


def recommend_shard(recommender: Recommender, sources: pa.Array, k: int, **filters: Any) -> pa.Table:
    return recommender.recommend(sources, k, reasons=True, **filters)


def all_recommendations(recommender: Recommender, k: int, **filters: Any) -> Iterator[pa.Table]:
    return (recommend_shard(recommender, sources, k, **filters) for sources in source_shards(recommender, k))


def all_related(recommender: Recommender, k: int) -> Iterator[pa.Table]:
    targets = recommender.model.history.nodes.decode(recommender.eligible_targets())
    return (
        recommender.related(targets[part], k) for part in slices(len(targets), _shard_size(recommender, k))
    )


def all_forecasts(recommender: Recommender) -> Iterator[pa.Table]:
    if recommender.model.heads.forecaster:
        yield from map(recommender.forecast, source_shards(recommender, 1))


def all_embeddings(recommender: Recommender) -> Iterator[pa.Table]:
    """By number, because the two sides of a bipartite log may share ids."""
    nodes = recommender.model.embeddable()
    for part in slices(len(nodes), NODES_IN_SHARD):
        yield recommender.embed_asked(Asked.numbered(recommender.model.history, nodes[part]))


def all_nodes(recommender: Recommender) -> Iterator[pa.Table]:
    history, nodes = recommender.model.history, recommender.model.embeddable()
    table = pa.table({"node": history.nodes.decode(nodes), "side": history.nodes.side_names(nodes)})
    yield with_names(table, history, name=nodes)


def _shard_size(recommender: Recommender, k: int) -> int:
    return min(NODES_IN_SHARD, ROWS_IN_SHARD // min(k, len(recommender.model.history.nodes)) + 1)

"""The answers for all nodes, a shard at a time, so that no table need fit in memory whole."""

from collections.abc import Iterator

import pyarrow as pa

from .recommender import Recommender

NODES_IN_SHARD = 25_000
ROWS_IN_SHARD = 1_000_000


def source_shards(recommender: Recommender, k: int) -> list[pa.Array]:
    """The ids of all sources. The cuts follow from the model and `k` alone, and there is always one shard."""
    history = recommender.model.history
    sources = history.nodes.decode(history.known_sources(len(history)))
    size = min(NODES_IN_SHARD, ROWS_IN_SHARD // min(k, len(history.nodes)) + 1)
    return [sources[first : first + size] for first in range(0, max(len(sources), 1), size)]


def recommend_shard(recommender: Recommender, sources: pa.Array, k: int) -> pa.Table:
    return recommender.recommend(sources, k, reasons=True)


def all_recommendations(recommender: Recommender, k: int) -> Iterator[pa.Table]:
    return (recommend_shard(recommender, sources, k) for sources in source_shards(recommender, k))


def all_embeddings(recommender: Recommender) -> Iterator[pa.Table]:
    """By number, because the two sides of a bipartite log may share ids."""
    nodes = recommender.model.embeddable()
    for first in range(0, len(nodes), NODES_IN_SHARD):
        yield recommender.embed_numbered(nodes[first : first + NODES_IN_SHARD])

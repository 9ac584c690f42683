"""Recommendations for all sources, with the shards spread over the workers."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import ray
import torch

from ...pipelines.recommending import Recommender
from ...pipelines.recommending.shards import recommend_shard, source_shards
from ...storage.pyfunc import Package
from .cluster import RayNodes, failures

AHEAD = 3  # shards under way for each worker, which bounds what waits in Ray's object store


def spread_recommendations(package: Package, k: int, device: str, **filters: Any) -> Iterator[pa.Table]:
    """The same tables, in the same order, as one process makes. Ray repeats the shard of a lost worker."""
    ray_nodes, call = RayNodes.alive(device), uuid4().hex
    task = ray.remote(**ray_nodes.task_options)(_recommend)
    submitted = (
        task.remote(package.folder, ray_nodes.device, call, ray_nodes.cpus, sources, k, filters)
        for sources in source_shards(package.recommender, k)
    )
    waiting = deque(islice(submitted, AHEAD * len(ray_nodes.nodes)))
    while waiting:
        with failures("recommending"):
            table = ray.get(waiting.popleft())
        waiting.extend(islice(submitted, 1))
        yield table


def _recommend(
    folder: Path, device: str, call: str, threads: int, sources: pa.Array, k: int, filters: dict[str, Any]
) -> pa.Table:
    torch.set_num_threads(threads)
    return recommend_shard(_loaded(folder, device, call), sources, k, **filters)


@lru_cache(maxsize=1)
def _loaded(folder: Path, device: str, call: str) -> Recommender:
    """Once in each worker for each call; a later call may find another model in the same folder."""
    return Package(folder, device).recommender

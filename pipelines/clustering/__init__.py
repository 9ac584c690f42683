"""From embeddings to clusters, their quality and their history. All but the settings load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .settings import ClusterSettings

if TYPE_CHECKING:
    from .checks import check_clustering
    from .embedding import can_reuse
    from .result import Clustering
    from .run import cluster, cluster_events, cluster_prepared

_HOMES = {
    "Clustering": "result",
    "can_reuse": "embedding",
    "check_clustering": "checks",
    "cluster": "run",
    "cluster_events": "run",
    "cluster_prepared": "run",
}

__all__ = [
    "ClusterSettings",
    "Clustering",
    "can_reuse",
    "check_clustering",
    "cluster",
    "cluster_events",
    "cluster_prepared",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)

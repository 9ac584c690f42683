"""From embeddings to clusters, their quality and their history. All but the settings load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .settings import ClusterSettings

if TYPE_CHECKING:
    from .result import Clustering
    from .run import check_clustering, cluster, cluster_events

_HOMES = {"Clustering": "result", "check_clustering": "run", "cluster": "run", "cluster_events": "run"}

__all__ = ["ClusterSettings", "Clustering", "check_clustering", "cluster", "cluster_events"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)

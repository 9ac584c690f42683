"""TGC: Temporal Graph Clustering (Liu et al. 2024)."""

from .model import TGC, TGCSettings

__all__ = ["TGC", "TGCSettings"]

"""The ranker: a small network over what history says about a pair."""

from .model import Ranker
from .settings import RankerSettings

__all__ = ["Ranker", "RankerSettings"]

"""What a history says about a pair: the ranker's features, candidates for retrieval, and reasons."""

from .signals import Signals

__all__ = ["Signals"]

"""Whether a model should be served, and how the served one has fared."""

from .gate import Comparison, compare_with_champion, judged_horizon
from .monitoring import drift, live_scores
from .reuse import CONDITIONS, can_start_from, refreshed

__all__ = [
    "CONDITIONS",
    "Comparison",
    "can_start_from",
    "compare_with_champion",
    "drift",
    "judged_horizon",
    "live_scores",
    "refreshed",
]

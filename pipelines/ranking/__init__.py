"""From scores to lists, by the same code for recommendations, evaluation and baselines."""

from .eligibility import Eligibility, Policy
from .lists import Scorer, top_k

__all__ = ["Eligibility", "Policy", "Scorer", "top_k"]

"""From a model's scores to lists, in the user's own ids and times."""

from .eligibility import Eligibility
from .fitting import fit, fit_prepared, prepare_for
from .lists import Scorer, top_k
from .policy import Policy
from .recommender import Recommender
from .saved import load

__all__ = [
    "Eligibility",
    "Policy",
    "Recommender",
    "Scorer",
    "fit",
    "fit_prepared",
    "load",
    "prepare_for",
    "top_k",
]

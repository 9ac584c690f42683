"""A trained model in the user's own ids and times."""

from .fitting import evaluate, fit, fit_prepared, prepare_for
from .recommender import Recommender
from .saved import load

__all__ = ["Recommender", "evaluate", "fit", "fit_prepared", "load", "prepare_for"]

"""Who will act, how often and for how much; and what that makes of a pair's score."""

from .forecaster import Forecast
from .heads import Heads

__all__ = ["Forecast", "Heads"]

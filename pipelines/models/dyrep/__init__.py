"""DyRep (Trivedi, Farajtabar, Biswal and Zha 2019)."""

from .model import DyRep
from .settings import DyRepSettings

__all__ = ["DyRep", "DyRepSettings"]

"""Temporal graph networks (Rossi et al. 2020)."""

from .model import TGN
from .settings import TGNSettings

__all__ = ["TGN", "TGNSettings"]

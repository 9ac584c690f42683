"""Temporal graph networks (Rossi et al. 2020)."""

from .model import TGN, TGNSettings

__all__ = ["TGN", "TGNSettings"]

"""The decoder term that the papers' models share: a pair's own history, and its target's recent popularity."""

from .fitting import fit_pair_term
from .term import PairTerm

__all__ = ["PairTerm", "fit_pair_term"]

"""Prefect flows: the order of the steps. Call them like functions, or deploy them."""

from .. import storage  # noqa: F401  (it sets the defaults that Prefect reads at import)
from .comparison import compare
from .nightly import run

__all__ = ["compare", "run"]

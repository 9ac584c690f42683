"""DySAT (Sankar, Wu, Gou, Zhang and Yang 2020)."""

from .model import DySAT
from .settings import DySATSettings

__all__ = ["DySAT", "DySATSettings"]

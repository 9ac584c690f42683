"""The ranker's own encoder: temporal attention over a source's latest targets."""

from .model import AttentionEncoder
from .settings import AttentionSettings

__all__ = ["AttentionEncoder", "AttentionSettings"]

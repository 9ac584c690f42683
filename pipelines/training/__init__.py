"""The one training loop."""

from .device import choose_device
from .loop import Epoch, Training, train

__all__ = ["Epoch", "Training", "choose_device", "train"]

"""Where a model runs."""

from io import BytesIO

import torch

from ..errors import SettingsError


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA when there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SettingsError(
            f"The device {name!r} is not available: torch finds {torch.cuda.device_count()} CUDA GPUs. "
            "Use --device cpu or auto, or install a CUDA build of torch on a machine with a GPU."
        )
    return device


def on_cpu[T](value: T) -> T:
    """A copy with every tensor in it on the CPU, for another process: one without a GPU cannot unpickle the others."""
    buffer = BytesIO()
    torch.save(value, buffer)
    buffer.seek(0)
    return torch.load(buffer, map_location="cpu", weights_only=False)

"""The device of the commands that load the champion."""

from typing import Annotated

import typer

from .options import TASK_FLAGS, Request

Device = Annotated[str | None, typer.Option("--device", metavar="DEVICE", help=TASK_FLAGS["device"][1])]


def chosen_device(request: Request, flag: str | None) -> str:
    """The flag's, or else the config file's. One that this machine lacks is refused."""
    device = flag or request.settings.get("device", "auto")
    if device not in ("auto", "cpu"):  # these are always there, and looking imports torch
        from ..storage.pyfunc import check_device
        from ..tasks.settings import resolved

        check_device(device := resolved(device))
    return device

"""What a copy holds, and whose it is."""

from dataclasses import dataclass
from pathlib import Path

from ...pipelines.errors import InputError
from ...pipelines.ingest.credentials import redact


@dataclass(frozen=True)
class Contents:
    workspace: str  # its id
    release: str
    tables: dict[str, Path]

    def check_owner(self, owner: object, url: str, mark: str) -> None:
        if owner != self.workspace:
            raise InputError(
                f"Another workspace publishes to {redact(url)}. Give this one a place of its own or, to take that "
                f"one over, delete {mark} there."
            )

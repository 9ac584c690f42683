"""A log that is read while it is written can end in half a row, such as item 12 where 1234 was meant."""

import hashlib
from typing import Self

from pydantic import BaseModel, ConfigDict

from .settings import LogSettings
from .sources import File, readable
from .text import blocks


class OpenLine(BaseModel):
    """A file's last line, where no line end follows it. Many files are saved so, and it counts as an event."""

    model_config = ConfigDict(frozen=True)

    number: int
    length: int
    digest: str

    @classmethod
    def of(cls, number: int, text: str) -> Self:
        return cls(number=number, length=len(text), digest=hashlib.sha256(text.encode()).hexdigest()[:16])

    def went_on(self, file: File, settings: LogSettings) -> bool:
        """Whether the file now has a longer line in its place, which shows that it was cut short."""
        with readable(file.name), file.open() as (stream, stored):
            for first, text in blocks(stream, stored.tell, file.name, settings):
                if self.number <= first + text.count("\n") - text.endswith("\n"):
                    line = text.split("\n")[self.number - first]
                    return len(line) > self.length and self == self.of(self.number, line[: self.length])
        return False

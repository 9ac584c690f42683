"""Text files as blocks of whole lines."""

import io
import re
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from ..errors import InputError
from .limits import MAX_LINE, check_expansion
from .settings import LogSettings, option

BLOCK = MAX_LINE  # so only the line that ends a block can be too long


def blocks(
    stream: IO[bytes], consumed: Callable[[], int], file: str, settings: LogSettings
) -> Iterator[tuple[int, str]]:
    """The number of each block's first line, and its text, with every kind of line end as a newline.

    `consumed` tells how many stored bytes it took so far.
    """
    encoding, quote = settings.encoding, '"' if settings.quote is None else settings.quote
    reader = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)
    line, total = 1, 0
    try:
        while text := reader.read(BLOCK):
            text += _rest_of_record(reader, text, quote, settings.escape or "")
            total += len(text)
            check_expansion(file, consumed(), total)
            if len(text) > MAX_LINE and _longest_line_from(text, BLOCK - 1) > MAX_LINE:
                raise InputError(
                    f"{file} has a line of more than {MAX_LINE:,} characters, which is the limit. "
                    "Export one event, or one session, a line."
                )
            yield line, text
            line += count_line_ends(text)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise InputError(
            f"{file} is not {encoding} text, at or after line {line}. Save it as UTF-8, or name its encoding, "
            f"as in {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}."
        ) from None


def count_line_ends(text: str) -> int:
    """Several times faster than `str.count`."""
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))


def _rest_of_record(reader: IO[str], text: str, quote: str, escape: str) -> str:
    """Up to the end of the line, and on while a quoted value is open."""

    def quotes(part: str) -> int:
        part = re.sub(f"{re.escape(escape)}.", "", part) if escape else part
        return part.count(quote) if quote and quote in part else 0

    lines = [reader.readline(MAX_LINE + 1)]
    count, length = quotes(text + lines[0]), len(lines[0])
    while count % 2 and lines[-1].endswith("\n") and length < MAX_LINE:
        lines.append(reader.readline(MAX_LINE + 1))
        count, length = count + quotes(lines[-1]), length + len(lines[-1])
    return "".join(lines)


def _longest_line_from(text: str, position: int) -> int:
    """The length of the longest line from the one at `position` on."""
    return max(map(len, text[text.rfind("\n", 0, position) + 1 :].split("\n")))

"""Tallies put aside, so that going back or starting afresh need not replay the whole log."""

import hashlib
import json
import zlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, cast
from weakref import finalize

import numpy as np

from ..graph.arrays import bytes_of
from .compiled import SOURCES
from .tallies import Stream, Tallies


class Bookmark:
    """In memory or, given a folder, in a file there that has no name."""

    def __init__(self, tallies: Tallies, position: int, folder: Path | None) -> None:
        self.position = position
        self._file = cast(BinaryIO, TemporaryFile(dir=folder) if folder else BytesIO())  # noqa: SIM115
        finalize(self, self._file.close)
        _write(tallies, self._file)
        self._file.flush()

    def restore(self, spare: Tallies) -> Tallies:
        self._file.seek(0)
        return _read(self._file, spare)


class SavedTallies:
    """In a file, for later processes too. It names all that they follow from, so it can be stale but never wrong."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._trusted = b""  # the heading, once the rest is known to be whole

    def position(self) -> int:
        """That it claims. 0 if there is no such file."""
        with suppress(OSError, ValueError, IndexError), self.path.open("rb") as file:
            return int(file.readline(100).split()[0])
        return 0

    def save(self, tallies: Tallies, stream: Stream, position: int) -> None:
        """A full disk costs only time."""
        heading = _origin(stream, position) + _checksum(tallies)
        try:
            self.path.parent.mkdir(exist_ok=True)
            self.path.unlink(missing_ok=True)
            with self.path.open("wb") as file:
                file.write(heading)
                _write(tallies, file)
            self._trusted = heading
        except OSError:
            with suppress(OSError):
                self.path.unlink()

    def restore(self, spare: Tallies, stream: Stream, position: int) -> Tallies | None:
        """None if they are of other events, or damaged. `spare` may have been written over even so."""
        with suppress(OSError, ValueError, TypeError, MemoryError), self.path.open("rb") as file:
            heading, origin = file.readline(100), _origin(stream, position)
            if heading.startswith(origin):
                tallies = _read(file, spare)
                if heading == self._trusted or heading == origin + _checksum(tallies):
                    self._trusted = heading
                    return tallies
        return None


def _origin(stream: Stream, position: int) -> bytes:
    """The position, and a digest of the code, the scales and the events up to it."""
    form = stream.undirected, stream.calendar, stream.kinds, stream.features.shape[1]
    digest = hashlib.sha256(
        repr((SOURCES, form, stream.long_ago, stream.instant, stream.pair_scales)).encode()
    )
    for column in (stream.ends, stream.time, stream.kind, stream.goal, stream.features):
        digest.update(bytes_of(column[:position]))
    return f"{position} {digest.hexdigest()[:32]} ".encode()


def _checksum(tallies: Tallies) -> bytes:
    checksum = 0
    for array, used in tallies.arrays():
        checksum = zlib.crc32(bytes_of(array[:used]), zlib.crc32(b"%d" % len(array), checksum))
    return b"%d\n" % checksum


def _write(tallies: Tallies, file: BinaryIO) -> None:
    file.write(json.dumps([(len(array), used) for array, used in tallies.arrays()]).encode() + b"\n")
    for array, used in tallies.arrays():
        file.write(bytes_of(array[:used]))


def _read(file: BinaryIO, spare: Tallies) -> Tallies:
    """Into the arrays of `spare` that have the right length, since fresh memory is slower to fill."""
    arrays = []
    for (array, dirty), (length, used) in zip(spare.arrays(), json.loads(file.readline(1000)), strict=True):
        if len(array) == length:
            array[used:dirty].view(np.uint8).fill(0)
        else:
            array = np.zeros((length, *array.shape[1:]), array.dtype)
        if file.readinto(bytes_of(array[:used])) != array[:used].nbytes:  # type: ignore[attr-defined]
            raise ValueError("the file is cut short")
        arrays.append(array)
    return Tallies.of(arrays)

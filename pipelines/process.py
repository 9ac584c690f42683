"""What a process of our own spares itself. A program that imports the package decides for itself."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 100_000  # large imports make little garbage, and looking for it slows them


@contextmanager
def whole_process() -> Iterator[None]:
    """Afterwards it runs its exit handlers, and skips the seconds that taking the libraries apart would cost."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    code: object = None  # until it has ended by choice

    @atexit.register  # before the libraries' handlers, so that it runs after them
    def exit_at_once() -> None:
        if isinstance(code, int):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(code)

    try:
        yield
    except SystemExit as ending:
        code = ending.code or 0
        raise
    code = 0

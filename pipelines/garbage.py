"""How a process of our own collects garbage. A program that imports the package decides for itself."""

import atexit
import gc


def collect_seldom() -> None:
    """The libraries are a million objects and little garbage. Searching them costs seconds, at import and at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

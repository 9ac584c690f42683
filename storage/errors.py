"""Failures that are no fault of the input or the settings."""


class OperationError(RuntimeError):
    """Something outside is amiss, such as a server that is down. The command line exits with 1."""


class SilentFeedError(OperationError):
    """No event has come for longer than `max_silence`."""

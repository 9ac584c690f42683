"""Failures that are no fault of the input or the settings."""


class OperationError(RuntimeError):
    """Something outside is amiss, such as a server that is down. The command line exits with 1."""


class LastingError(OperationError):
    """Trying again would not help."""


class SilentFeedError(LastingError):
    """No event has come for longer than `max_silence`."""


class HeldError(LastingError):
    """The new events are stored, but too unlike the log's history to be published unasked."""


class DamageError(LastingError):
    """A file of the workspace is missing or not as it was written. The message names it, and the repair."""

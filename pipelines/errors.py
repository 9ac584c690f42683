"""Errors that users can fix. The command line prints their message and exits with 2."""


class TidegraphError(ValueError):
    """The message names the cause and the fix."""


class InputError(TidegraphError):
    """A log, a label file, a saved model or an argument cannot be used as it is."""


class SettingsError(TidegraphError):
    """A setting is unknown, or its value is not allowed."""


class UnreachableError(ConnectionError):
    """A server or the network failed, also when tried again. No fault of the input, so the exit code is 1."""

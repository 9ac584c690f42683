"""Keep the secrets in URLs out of messages and stored names."""

import re

_USER = re.compile(r"(?<=://)(?:[^/\s:@]*:\S*|[^/\s]*)@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*")


def redact(text: object) -> str:
    """Hide the user, password and query string of a URL, or of every URL in a message."""
    return _QUERY.sub(r"\1***", _USER.sub("***@", str(text)))

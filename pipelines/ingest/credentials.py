"""Keep the secrets in URLs out of messages and stored names."""

import re

_NO_PORT = (
    r"(?!\d+(?:/[^\s@?]*)?\?\w+=)"  # or an @ in the query string would make host:port a user and password
)
_USER = re.compile(rf"(?<=://)(?:[^/\s:@]*:{_NO_PORT}\S*|[^/\s]*)@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*")
_PASSWORD = re.compile(rf"(://[^/:@]*):{_NO_PORT}.*@", re.DOTALL)
_NO_SECRET = re.compile("(host|port|dbname|user|options|service|sslmode|sslrootcert|warehouse|role)=")


def redact(text: object) -> str:
    """Hide the user, password and query string of a URL, or of every URL in a message."""
    return _QUERY.sub(r"\1***", _USER.sub("***@", str(text)))


def without_password(url: str) -> str:
    """A database's URL that is safe to store, and still says which database and user it means."""
    place, _, query = _PASSWORD.sub(r"\1@", url).partition("?")
    kept = [pair for pair in query.split("&") if _NO_SECRET.match(pair)]
    return place + "?" * bool(kept) + "&".join(kept)

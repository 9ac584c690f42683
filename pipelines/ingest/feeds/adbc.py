"""Connections to databases by URL, through whichever ADBC driver has the scheme's name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from fsspec import available_protocols
from fsspec.registry import registry

from ...errors import InputError, TidegraphError, UnreachableError
from ..credentials import redact

POSTGRES, SQLITE = "postgresql", "sqlite"
_EXTRAS = {POSTGRES: "tidegraph[postgres]", SQLITE: "tidegraph[sqlite]"}
_URL = re.compile(r"([a-z][a-z\d]*)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)  # SQLAlchemy adds +driver
_PASSWORD = re.compile(r"://[^/:@]*:(.*)@|password=([^&]*)", re.DOTALL)
# SQLSTATE's classes for connections, deadlocks, resources and shutdowns; and how drivers word them without one.
_PASSING = re.compile(r"SQLSTATE: (08|40|53|57)|connect|FATAL|locked|timeout|timed out|disk", re.IGNORECASE)
_REFUSED = re.compile(
    r"authentication failed|no password|does not exist|invalid|pg_hba|no such (column|table)|SQLSTATE: (22|42)",
    re.IGNORECASE,
)


def driver_of(url: str) -> str | None:
    """None for a path, or a URL of a file system."""
    found = _URL.match(url)
    if not found or found[1].lower() in {*available_protocols(), *registry}:
        return None
    return {"postgres": POSTGRES}.get(found[1].lower(), found[1].lower())


def sqlite_path(url: str) -> Path:
    """As SQLAlchemy reads it: sqlite:///relative, sqlite:////absolute."""
    return Path(url.partition("://")[2].removeprefix("/"))


def dbapi_of(url: str) -> Any:
    driver = str(driver_of(url))
    try:
        return import_module(f"adbc_driver_{driver}.dbapi")
    except ImportError:
        package = _EXTRAS.get(driver, f"adbc-driver-{driver}, if {driver} is a database")
        raise InputError(f"There is no driver for {redact(url)}. Install {package}.") from None


@contextmanager
def connected(url: str, writing: bool = False) -> Iterator[Any]:
    """A DB-API connection within one transaction, which only `commit` makes count."""
    driver, dbapi = driver_of(url), dbapi_of(url)
    uri = f"{driver}://{url.partition('://')[2]}"
    if driver == SQLITE:
        if not (path := sqlite_path(url)).is_file() and not (writing and path.parent.is_dir()):
            raise InputError(
                f"There is no database at {path.absolute()}. An absolute path takes sqlite:////."
            )
        uri = f"file:{quote(str(path))}?mode={'rwc' if writing else 'ro'}"
    with database_errors(url):
        connection = dbapi.connect(uri)
    with connection:
        if driver == POSTGRES and not writing:
            with database_errors(url):
                execute(connection, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield connection


def execute(connection: Any, statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.adbc_statement.set_sql_query(statement)
        cursor.adbc_statement.execute_update()


def fetch(connection: Any, query: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetch_arrow_table()


@contextmanager
def database_errors(url: str) -> Iterator[None]:
    """What may pass is tried again, and the rest is the user's to fix. Drivers quote bits of a malformed password."""
    from adbc_driver_manager import Error

    try:
        yield
    except (TidegraphError, UnreachableError):
        raise
    except (Error, OSError, ValueError) as error:
        cause = " ".join(re.sub(r"(?s)(LINE \d+:|[Qq]uery was).*?(?=SQLSTATE|$)", "", str(error)).split())
        passes = _PASSING.search(cause) and not _REFUSED.search(cause)
        secrets = [each for pair in _PASSWORD.findall(url) for each in pair if each]
        for piece in {
            piece for each in secrets for piece in re.split(r"[@/:?]", f"{each}@{unquote(each)}") if piece
        }:
            cause = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", "***", cause)
        if passes:
            raise UnreachableError(f"Cannot reach {redact(url)}: {redact(cause)[:400]}") from None
        raise InputError(f"{redact(url)} refuses: {redact(cause)[:400]}") from None

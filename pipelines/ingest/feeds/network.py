"""Failures of the network, which are no fault of the log and may pass."""

import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import fsspec

from ...errors import InputError, TidegraphError, UnreachableError
from ..credentials import redact

RETRY_DELAYS = (2.0, 10.0)
SILENCE_SECONDS = 300
_CONNECTION_ERRORS = ("ClientConnectionError", "ClientPayloadError", "ConnectionError", "HTTPClientError")


def file_system(url: str) -> tuple[Any, str]:
    if not url.startswith(("http://", "https://")):
        return fsspec.url_to_fs(url)
    from aiohttp import ClientTimeout

    # By default a download ends after five minutes, however well it is going.
    patience = ClientTimeout(total=None, sock_connect=30, sock_read=SILENCE_SECONDS)
    options = fsspec.config.conf.get(url.partition(":")[0], {}).get("client_kwargs", {})
    # fsspec's own retries would multiply ours, and they log the URL with its secrets.
    return fsspec.url_to_fs(url, client_kwargs={"timeout": patience} | options, retries=0)


def retried[Result](job: Callable[[], Result]) -> Result:
    for delay in RETRY_DELAYS:
        try:
            return job()
        except UnreachableError as error:
            print(f"{error} Trying again in {delay:g} s.", file=sys.stderr)
            time.sleep(delay)
    return job()


@contextmanager
def network_errors(name: str) -> Iterator[None]:
    """fsspec calls nearly everything a missing file, and keeps the status only in the error's causes."""
    try:
        yield
    except (TidegraphError, UnreachableError):
        raise
    except Exception as error:
        for cause in _causes(error) if "://" in name else ():
            if status := _status(cause):
                answer = f"the server answered {status} {_phrase(status)}".strip()
                if status >= 500 or status in (408, 425, 429):
                    raise UnreachableError(f"Cannot reach {name}: {answer}.") from None
                raise InputError(f"Cannot use {name}: {answer}. Check the URL and the credentials.") from None
            kinds = [kind.__name__ for kind in type(cause).__mro__]
            if isinstance(cause, TimeoutError | socket.gaierror) or set(kinds) & set(_CONNECTION_ERRORS):
                reason = redact(cause)[:300].rstrip(".") or kinds[0]
                raise UnreachableError(f"Cannot reach {name}: {reason}.") from None
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    """Where aiohttp, botocore, Azure's and Google's clients keep it."""
    response = getattr(error, "response", None)
    of_botocore = (
        response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None
    )
    others = (getattr(error, name) for name in ("status", "status_code", "code") if hasattr(error, name))
    status = of_botocore or next(others, None)
    return status if isinstance(status, int) and 400 <= status < 600 else None


def _phrase(status: int) -> str:
    return next((known.phrase for known in HTTPStatus if known == status), "")

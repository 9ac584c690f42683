"""MLflow's scoring server in front of whichever version is the champion, with limits on requests."""

import sys
import time
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import load_model, scoring_server
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .pipelines.errors import SettingsError
from .pipelines.settings import refuse_unknown
from .storage.pyfunc import PARAMETERS
from .storage.releases import require_release
from .storage.workspace import Workspace

MOST_BYTES, MOST_ROWS, MOST_K = 1_000_000, 1000, 1000
CHECK_SECONDS = 1.0
CONTENT_TYPES = (b"application/json", b"text/csv")  # Parquet is left out: a small file can unpack to any size


class Champion:
    """Stands in for a loaded MLflow model, and swaps the real one when a new release is published."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder: Path | None = None
        self.refresh()
        self.metadata = self._model.metadata

    def refresh(self) -> None:
        if self._workspace.published.resolve() == self._folder:
            return
        release = require_release(self._workspace)
        model = load_model(str(release.package), suppress_warnings=True)
        model.predict(pd.DataFrame({"source": [""]}))  # no request should wait for code to compile
        self._model, self._folder, self.version = model, release.folder, release.latest.champion
        print(f"Serving version {self.version} of {release.name}.", file=sys.stderr, flush=True)

    def follow(self) -> None:
        while True:
            time.sleep(CHECK_SECONDS)
            try:
                self.refresh()
            except Exception as error:  # the old champion goes on answering, and the next look may succeed
                print(f"Still serving version {self.version}: {error}", file=sys.stderr, flush=True)

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> Any:
        try:
            refuse_unknown("parameter", params or (), PARAMETERS)  # MLflow would ignore it
        except (SettingsError, TypeError) as error:
            raise MlflowException.invalid_parameter_value(f"Cannot use the params: {error}") from None
        k = (params or {}).get("k")
        if isinstance(k, int | float) and k > MOST_K:
            raise MlflowException.invalid_parameter_value(f"k={k} is over the limit of {MOST_K}.")
        rows = max(map(np.size, data.values()), default=0) if isinstance(data, dict) else len(data)
        if rows > MOST_ROWS:
            raise MlflowException.invalid_parameter_value(
                f"A request may have {MOST_ROWS} rows. Send several, or read the published tables."
            )
        return self._model.predict(data, params)


def scoring_app(workspace: Workspace) -> ASGIApp:
    champion = Champion(workspace)
    Thread(target=champion.follow, daemon=True).start()
    app = scoring_server.init(champion)  # type: ignore[arg-type]
    app.add_api_route("/champion", lambda: {"version": champion.version})
    # MLflow answers for the model's errors itself, so these can only come from reading the request.
    for kind in (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        app.add_exception_handler(kind, lambda _, error: _refusal(400, f"Cannot read the request: {error}"))
    return _guarded(app)


def _guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await app(scope, receive, send)
        body = bytearray()
        async for chunk in Request(scope, receive).stream():
            body += chunk
            if len(body) > MOST_BYTES:
                return await _refusal(413, f"A request may have {MOST_BYTES:,} bytes.")(scope, receive, send)
        if not dict(scope["headers"]).get(b"content-type", b"").startswith(CONTENT_TYPES):
            return await _refusal(415, "Set Content-Type to application/json or text/csv.")(
                scope, receive, send
            )
        unread = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await app(scope, replay, send)

    return guard


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)

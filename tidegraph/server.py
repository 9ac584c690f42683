"""MLflow's scoring server in front of whichever version is the champion, with limits on requests."""

import sys
import time
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.pyfunc import PyFuncModel, scoring_server
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .no_store import no_store
from .pipelines.errors import SettingsError, TidegraphError
from .pipelines.settings import refuse_unknown
from .storage.errors import OperationError
from .storage.events.disk import load as load_manifest
from .storage.pyfunc import PARAMETERS, Package
from .storage.releases import require_release
from .storage.workspace import RELEASE_MANIFEST, Workspace

MOST_BYTES, MOST_ROWS, MOST_K = 1_000_000, 1000, 1000
CHECK_SECONDS = 1.0
CONTENT_TYPES = (b"application/json", b"text/csv")  # Parquet is left out: a small file can unpack to any size


class Champion:
    """Stands in for a loaded MLflow model, and swaps the real one when a new release is published."""

    def __init__(self, workspace: Workspace, device: str) -> None:
        self._workspace, self._device = workspace, device
        self._stamp: tuple[int, int] | None = None
        self._forgotten = 0  # how many ids had been forgotten when the model was loaded
        self._said = ""
        self.refusal: str | None = None  # why no request may be answered
        self._refresh()
        self.metadata = self._model.metadata

    def follow(self) -> None:
        while True:
            time.sleep(CHECK_SECONDS)
            self.check()

    def check(self) -> None:
        """Where the published release cannot be loaded, the old one answers, unless it may hold a forgotten id."""
        try:
            self._refresh()
        except Exception as error:  # whatever it is, the next look may succeed
            cause = f"cannot load {self._workspace.published}: {error}"
            if self._count_forgotten() > self._forgotten:
                self.refusal = f"An id has been forgotten since version {self.version} was loaded"
            self._say(
                f"{self.refusal}. Not answering, and {cause}"
                if self.refusal
                else f"Still serving version {self.version}, but {cause}"
            )

    def _refresh(self) -> None:
        # The link's target would not do: a release's number is used again once its folder has been deleted.
        manifest = (self._workspace.published / RELEASE_MANIFEST).stat()
        if (stamp := (manifest.st_ino, manifest.st_mtime_ns)) != self._stamp:
            forgotten, release = self._count_forgotten(), require_release(self._workspace)
            # MLflow's load_model would ignore the device for a version that was saved without a model_config.
            model = PyFuncModel(Model.load(release.package), Package(release.package, self._device).loaded())
            model.predict(pd.DataFrame({"source": [""]}))  # no request should wait for code to compile
            self._model, self._name, self.version = model, release.name, release.latest.champion
            self._stamp, self._forgotten, self.refusal = stamp, forgotten, None
        if not self.refusal:
            self._say(f"Serving version {self.version} of {self._name}.")

    def _count_forgotten(self) -> int:
        with suppress(TidegraphError, OperationError, OSError):  # nothing can be forgotten in a damaged store
            return len(load_manifest(self._workspace.store.folder).forgotten)
        return self._forgotten

    def _say(self, state: str) -> None:
        if state != self._said:
            print(state, file=sys.stderr, flush=True)
        self._said = state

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


def scoring_app(champion: Champion) -> ASGIApp:
    app = scoring_server.init(champion)  # type: ignore[arg-type]
    app.add_api_route("/champion", lambda: {"version": champion.version})
    # MLflow answers for the model's errors itself, so these can only come from reading the request.
    for kind in (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        app.add_exception_handler(kind, lambda _, error: _refusal(400, f"Cannot read the request: {error}"))
    return no_store(_guarded(app, champion))


def _guarded(app: ASGIApp, champion: Champion) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and champion.refusal:
            message = (
                f"{champion.refusal}, and no later version can be loaded. The server's log has the cause."
            )
            return await _refusal(503, message, "TEMPORARILY_UNAVAILABLE")(scope, receive, send)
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


def _refusal(status: int, message: str, code: str = "BAD_REQUEST") -> JSONResponse:
    return JSONResponse({"error_code": code, "message": message}, status)

"""The routes. One thread does all the work, and a large request gives way to the others every few milliseconds."""

import asyncio
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from time import perf_counter

from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ..no_store import no_store
from ..pipelines.errors import TidegraphError
from ..storage.answering import Steps
from ..storage.requests import Question, questions
from .bodies import check_k, read_csv, read_json
from .champion import Champion

MOST_BYTES = 1_000_000
MOST_LARGE_REQUESTS = 64  # at once
TURN_SECONDS, PAUSE_SECONDS = 0.008, 0.001
READERS = {"application/json": read_json, "text/csv": read_csv}  # a small Parquet file can unpack to any size
ERROR_CODES = {429: "REQUEST_LIMIT_EXCEEDED", 503: "TEMPORARILY_UNAVAILABLE"}


def scoring_app(champion: Champion) -> ASGIApp:
    server = _Server(champion)
    routes = [
        Route("/invocations", server.invocations, methods=["POST"]),
        Route("/champion", server.version),
        Route("/ping", server.ping),
        Route("/health", server.ping),
        Route("/version", lambda _: PlainTextResponse(version("mlflow"))),
    ]
    handlers = dict.fromkeys((HTTPException, TidegraphError), _refusal)
    return no_store(Starlette(routes=routes, exception_handlers=handlers))


class _Server:
    def __init__(self, champion: Champion) -> None:
        self._champion = champion
        self._turn = asyncio.Lock()  # so that many large requests together take no more than one does
        self._large_requests = 0

    async def ping(self, request: Request) -> Response:
        self._require_champion()
        return Response("\n", media_type="application/json")

    async def version(self, request: Request) -> Response:
        self._require_champion()
        return JSONResponse({"version": self._champion.version})

    async def invocations(self, request: Request) -> Response:
        self._require_champion()
        body = await _body(request)
        read = READERS.get(request.headers.get("content-type", "").partition(";")[0].strip().lower())
        if read is None:
            raise HTTPException(415, "Set Content-Type to application/json or text/csv.")
        if request.query_params:
            raise HTTPException(400, "The address takes no parameters. Send them as params, or as columns.")
        steps = self._champion.package.answer(_limited(questions(*read(body))), TURN_SECONDS)
        records: list[bytes] = []
        if not _take_turn(steps, records):
            await self._finish(request, steps, records)
        return Response(b'{"predictions":[%b]}' % b",".join(records), media_type="application/json")

    async def _finish(self, request: Request, steps: Steps, records: list[bytes]) -> None:
        if self._large_requests >= MOST_LARGE_REQUESTS:
            raise HTTPException(
                429, f"{MOST_LARGE_REQUESTS} large requests are under way. Try again shortly."
            )
        self._large_requests += 1
        try:
            while not await request.is_disconnected():
                async with self._turn:
                    await asyncio.sleep(PAUSE_SECONDS)
                    if _take_turn(steps, records):
                        return
        finally:
            self._large_requests -= 1

    def _require_champion(self) -> None:
        if cause := self._champion.refusal:
            raise HTTPException(
                503, f"{cause}, and no later version can be loaded. The server's log has the cause."
            )


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BYTES:
            raise HTTPException(413, f"A request may have {MOST_BYTES:,} bytes.")
    return bytes(body)


def _limited(asked: Iterable[Question]) -> Iterator[Question]:
    for question in asked:
        check_k(question.parameters.get("k"))
        yield question


def _take_turn(steps: Steps, records: list[bytes]) -> bool:
    """Adds to `records` until the answer is whole, which gives True, or the turn is over."""
    end = perf_counter() + TURN_SECONDS / 2  # a step that starts later would run well past the turn
    for part in steps:
        if part is None and perf_counter() > end:
            return False
        if part:
            records.append(to_json(part.to_pylist(), inf_nan_mode="null")[1:-1])
    return True


def _refusal(request: Request, error: Exception) -> Response:
    status, message = (
        (error.status_code, error.detail) if isinstance(error, HTTPException) else (400, str(error))
    )
    refusal = {
        "error_code": ERROR_CODES.get(status, "BAD_REQUEST"),
        "message": message.encode(errors="replace").decode(),
    }
    return JSONResponse(refusal, status)

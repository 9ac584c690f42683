"""Keeps answers out of browsers' and proxies' caches, where an id would outlast `forget`."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def no_store(app: ASGIApp) -> ASGIApp:
    """For every response that does not set Cache-Control itself."""

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).setdefault("Cache-Control", "no-store")
            await send(message)

        await app(scope, receive, send_marked)

    return respond

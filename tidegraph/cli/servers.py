"""Commands that answer over HTTP until stopped."""

import sys
from contextlib import ExitStack
from socket import socket
from threading import Thread
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import DEVICE_FLAGS, Request, with_request

if TYPE_CHECKING:
    from ..storage.workspace import Workspace

Host = Annotated[str, typer.Option(help="The address to listen on. There is no login, so open it with care.")]
Port = Annotated[int, typer.Option(help="0 takes any free port.")]


@with_request(DEVICE_FLAGS, as_json=False)
def serve(request: Request, host: Host = "127.0.0.1", port: Port = 5001) -> None:
    """Answer requests from the champion over HTTP."""
    from ..storage.releases import require_release
    from ..storage.servers import listen

    require_release(request.workspace)
    device = request.machine.device
    with listen(port, host) as listener:
        from ..server import Champion, scoring_app

        champion = Champion(request.workspace, device)
        Thread(target=champion.follow, daemon=True).start()
        _serve(scoring_app(champion), listener, "POST to {}/invocations")


@with_request(as_json=False)
def ui(request: Request, host: Host = "127.0.0.1", port: Port = 8050) -> None:
    """The dashboard, with the MLflow and Prefect UIs beside it."""
    from ..dashboard import dashboard_app
    from ..pipelines.ingest import redact
    from ..storage.servers import listen

    workspace = request.workspace.require()

    with ExitStack() as stack:
        listener = stack.enter_context(listen(port, host))
        links = _neighbours(workspace, stack)
        lines = [f"{name:<11}{redact(url)}" for name, url in links.items()]
        _serve(
            dashboard_app(workspace.connect, workspace.reports, links, host),
            listener,
            "\n".join([*lines, "Dashboard  {}"]),
        )


def _neighbours(workspace: "Workspace", stack: ExitStack) -> dict[str, str]:
    """The addresses of the two UIs: a team's where one is configured, and otherwise one started here."""
    from prefect.settings import get_current_settings

    from ..storage.servers import MlflowServer, PrefectServer, Server
    from ..storage.tracking import connect, team_uri

    settings, links = get_current_settings(), {"MLflow": team_uri() or ""}
    servers: dict[str, Server] = {}
    if settings.api.url:
        links["Prefect"] = settings.ui_url or settings.api.url.removesuffix("/api")
    else:
        servers["Prefect"] = stack.enter_context(PrefectServer(workspace.prefect, "ui"))
        servers["Prefect"].start()
    if not links["MLflow"].startswith("http"):
        servers["MLflow"] = stack.enter_context(MlflowServer(connect(workspace).tracking_uri))
        servers["MLflow"].start()
    for name, server in servers.items():
        server.wait()
        links[name] = server.url
    return links


def _serve(app: Any, listener: socket, announcement: str) -> None:
    import uvicorn
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    host, port = listener.getsockname()[:2]
    if host == "127.0.0.1":  # so that no web page can reach it under a name of its own
        app = TrustedHostMiddleware(app, [host, "localhost"])
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    print(announcement.replace("{}", url), file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)).run([listener])

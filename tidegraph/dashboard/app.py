"""The dashboard's routes."""

from collections.abc import Callable, Mapping
from ipaddress import ip_address
from pathlib import Path

from duckdb import DuckDBPyConnection, InvalidInputException, IOException
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ..no_store import no_store
from ..pipelines.errors import TidegraphError
from ..pipelines.reports.page import script
from ..storage.errors import OperationError
from ..storage.workspace import Workspace
from .site import SCRIPT_URL, Site

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
# DuckDB raises the last two for a bad Parquet file.
UNREADABLE = (TidegraphError, OperationError, IOException, InvalidInputException)


def dashboard_app(
    connect: Callable[[], DuckDBPyConnection],
    reports: Path,
    links: Mapping[str, str],
    host: str = "127.0.0.1",
) -> Starlette:
    """Each request takes a new connection from `connect`, so it reads one release, and the newest.

    `reports` is the workspace's folder of that name, `links` has the addresses of `MLflow` and `Prefect`, and
    `host` is where the server will listen.
    """
    site = Site(connect, Workspace(reports.parent), links)
    routes = [
        Route("/", site.overview),
        Route("/search", site.search),
        Route("/node", site.node),
        Route("/audience.csv", site.audience_file),
        Route("/segments", site.all_segments),
        Route("/segments/{cluster:int}", site.segment),
        Route("/segments/{cluster:int}.csv", site.segment_file),
        Route("/reports/{run_id}/{name}", site.report),
        Route(SCRIPT_URL, _script),
    ]
    guard = Middleware(TrustedHostMiddleware, allowed_hosts=_allowed_hosts(host), www_redirect=False)
    return Starlette(
        routes=routes,
        middleware=[Middleware(no_store), guard],
        exception_handlers=dict.fromkeys(UNREADABLE, _unreadable),
    )


def _script(request: Request) -> Response:
    return Response(script(), media_type="text/javascript", headers={"Cache-Control": "max-age=3600"})


def _unreadable(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 503)


def _allowed_hosts(host: str) -> list[str]:
    """On loopback, a foreign Host header means that another site has pointed its name at this machine."""
    try:
        loopback = ip_address(host).is_loopback
    except ValueError:
        loopback = host.lower() == "localhost"
    return [host, *LOOPBACK_NAMES] if loopback else ["*"]

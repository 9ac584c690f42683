"""The dashboard's routes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from duckdb import DuckDBPyConnection, InvalidInputException, IOException
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from ..no_store import no_store
from ..pipelines.errors import TidegraphError
from ..pipelines.reports.page import render_page, script
from ..storage.errors import OperationError
from .node import look_up, stored_id
from .overview import overview
from .rows import rows

REPORTS = {"report.html": "Link report", "clusters.html": "Cluster report"}
TEMPLATES = Path(__file__).with_name("templates")
SCRIPT_URL = "/plots.js"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
UNREADABLE = (
    TidegraphError,
    OperationError,
    IOException,
    InvalidInputException,
)  # the last two: a bad Parquet file


def dashboard_app(
    connect: Callable[[], DuckDBPyConnection],
    reports: Path,
    links: Mapping[str, str],
    host: str = "127.0.0.1",
) -> Starlette:
    """Each request takes a new connection from `connect`, so it reads one release, and the newest.

    `reports` has a folder for each run, `links` are other UIs by name, and `host` is where the server will listen.
    """
    site = _Site(connect, reports, {name: _without_credentials(url) for name, url in links.items()})
    routes = [
        Route("/", site.overview),
        Route("/node", site.node),
        Route("/reports/{run_id}/{name}", site.report),
        Route(SCRIPT_URL, _script),
    ]
    guard = Middleware(TrustedHostMiddleware, allowed_hosts=_allowed_hosts(host), www_redirect=False)
    return Starlette(
        routes=routes,
        middleware=[Middleware(no_store), guard],
        exception_handlers=dict.fromkeys(UNREADABLE, _unreadable),
    )


@dataclass(frozen=True)
class _Site:
    connect: Callable[[], DuckDBPyConnection]
    reports: Path
    links: Mapping[str, str]

    def overview(self, request: Request) -> Response:
        with self.connect() as db:
            return self._page(db, "dashboard_overview.html", **overview(db))

    def node(self, request: Request) -> Response:
        with self.connect() as db:
            name = stored_id(db, request.query_params.get("id", ""))
            return self._page(db, "dashboard_node.html", name=name, node=look_up(db, name) if name else None)

    def report(self, request: Request) -> Response:
        run_id, name = request.path_params["run_id"], request.path_params["name"]
        if name not in self._reports_of(run_id):
            return PlainTextResponse(
                "There is no such report. `tidegraph report RUN` rebuilds a run's reports.", 404
            )
        return FileResponse(self.reports / run_id / name)

    def _reports_of(self, run_id: str) -> dict[str, str]:
        if not (run_id.isalnum() and run_id.isascii() and len(run_id) <= 64):
            return {}
        return {name: title for name, title in REPORTS.items() if (self.reports / run_id / name).is_file()}

    def _page(self, db: DuckDBPyConnection, template: str, **context: Any) -> Response:
        latest = rows(db, "SELECT run_id FROM runs WHERE action = 'run' ORDER BY published_at DESC LIMIT 1")
        frame = {
            "links": self.links,
            "reports_of": self._reports_of,
            "latest_run": latest and latest[0]["run_id"],
        }
        return HTMLResponse(render_page(template, SCRIPT_URL, TEMPLATES, **frame, **context))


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


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()

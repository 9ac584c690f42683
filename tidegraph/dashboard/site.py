"""What each address of the dashboard answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection, DuckDBPyRelation
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from ..cli.output import write_csv
from ..pipelines.errors import TidegraphError
from ..pipelines.reports.page import render_page
from ..storage.releases import Release, current_release, require_release
from ..storage.workspace import Workspace
from . import segments
from .audiences import DOWNLOADED, SHOWN, Audiences
from .health import notices
from .horizon import spoken_horizon
from .menu import Menu
from .node import look_up, nodes_called
from .overview import overview
from .rows import Page, Row, rows
from .search import search

TEMPLATES = Path(__file__).with_name("templates")
SCRIPT_URL = "/plots.js"
SIDES = ["node", "source", "target"]


@dataclass(frozen=True)
class Site:
    connect: Callable[[], DuckDBPyConnection]
    workspace: Workspace
    servers: Mapping[str, str]
    audiences: Audiences = field(default_factory=Audiences)

    def overview(self, request: Request) -> Response:
        with self.connect() as db:
            health = notices(self.workspace, self._release())
            return self._page(request, "overview", notices=health, **overview(db, self.workspace))

    def search(self, request: Request) -> Response:
        with self.connect() as db:
            return self._search(request, db, request.query_params.get("q", ""))

    def node(self, request: Request) -> Response:
        """An id that means no node is searched for, and one that means two offers both."""
        given, mapping = request.query_params.get("id", ""), self.workspace.store.mapping()
        with self.connect() as db:
            if not (found := nodes_called(db, given, _sides(request))):
                return self._search(request, db, given, is_unknown=bool(given.strip()))
            if len(found) > 1:
                return self._page(
                    request, "search", text=given, is_unknown=False, found=Page(found, 1, len(found))
                )
            [node], graph, release = found, str(mapping and mapping.graph), self._release()
            facts = look_up(db, node, graph, request.query_params)
            facts["segments"] = (
                segments.published_segments(db, release)["segments"] if facts["memberships"] else {}
            )
            facts["audience"] = self._audience(db, release, node)
            return self._page(request, "node", node=node, graph=graph, downloaded=DOWNLOADED, **facts)

    def audience_file(self, request: Request) -> Response:
        with self.connect() as db:
            if not (found := nodes_called(db, request.query_params.get("id", ""), ["node", "target"])):
                return PlainTextResponse("No target has this id.", 404)
            table = self.audiences.of(require_release(self.workspace), found[0]["node"], DOWNLOADED)
            return _download(db.from_arrow(table.drop_columns("known")), "audience.csv")

    def all_segments(self, request: Request) -> Response:
        with self.connect() as db:
            return self._page(request, "segments", **segments.published_segments(db, self._release()))

    def segment(self, request: Request) -> Response:
        key = request.path_params["cluster"]
        with self.connect() as db:
            published = segments.published_segments(db, self._release())
            if (segment := published["segments"].get(key)) is None:
                return self._page(request, "segments", 404, missing=key, **published)
            members = {
                side: segments.members_on_page(db, key, side, request.query_params.get(f"{side}_page", ""))
                for side in segment["sides"]
            }
            return self._page(request, "segment", segment=segment, members=members, **published)

    def segment_file(self, request: Request) -> Response:
        key = request.path_params["cluster"]
        with self.connect() as db:
            if key not in segments.published_segments(db, self._release())["segments"]:
                return PlainTextResponse("No published segment has this number.", 404)
            return _download(segments.members_to_download(db, key, _sides(request)), f"segment-{key}.csv")

    def report(self, request: Request) -> Response:
        if page := self._menu().served(request.path_params["run_id"], request.path_params["name"]):
            return HTMLResponse(page)
        return PlainTextResponse(
            "There is no such report. `tidegraph report RUN` rebuilds a run's reports.", 404
        )

    def _search(
        self, request: Request, db: DuckDBPyConnection, text: str, is_unknown: bool = False
    ) -> Response:
        found = search(db, text, request.query_params.get("page", "")) if text.strip() else None
        return self._page(request, "search", text=text, is_unknown=is_unknown, found=found)

    def _audience(self, db: DuckDBPyConnection, release: Release | None, node: Row) -> list[Row] | str | None:
        """Its rows, or why the champion does not load. None without probabilities, which the tables tell at once."""
        if release is None or node["side"] == "source":
            return None
        if not rows(db, "FROM recommendations WHERE probability IS NOT NULL LIMIT 1"):
            return None
        try:
            return self.audiences.of(release, node["node"], SHOWN).to_pylist()
        except (TidegraphError, RuntimeError) as error:  # the rest of the page needs no model
            return str(error)

    def _release(self) -> Release | None:
        return current_release(self.workspace)

    def _menu(self) -> Menu:
        return Menu(self.workspace.reports, self.servers, self._release())

    def _page(self, request: Request, name: str, status: int = 200, **context: Any) -> Response:
        menu = self._menu()
        frame = {"menu": menu, "horizon": spoken_horizon(menu.release), "query": dict(request.query_params)}
        return HTMLResponse(
            render_page(f"dashboard_{name}.html", SCRIPT_URL, TEMPLATES, **frame, **context), status
        )


def _sides(request: Request) -> list[str]:
    """Outside a bipartite log, every node answers to either side."""
    side = request.query_params.get("side")
    return [side, "node"] if side in ("source", "target") else SIDES


def _download(table: DuckDBPyRelation, name: str) -> Response:
    """As the command line writes CSV, so a spreadsheet runs none of it."""
    write_csv(table, text := StringIO(), exact=False)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text.getvalue(), media_type="text/csv", headers=headers)

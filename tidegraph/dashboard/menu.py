"""Where the pages are: the dashboard's own, the stored reports, and each run in MLflow and in Prefect."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from urllib.parse import quote, urlsplit

from ..pipelines.reports import PAGES
from ..storage.entries import Entry
from ..storage.releases import Release

TITLES = {
    PAGES["links"]: "Link report",
    PAGES["clusters"]: "Segment report",
    PAGES["leaderboard"]: "Leaderboard",
}
# A stored page's own menu. One of an earlier release has only the brand.
OWN_MENU = re.compile(r'(<span class="brand">tidegraph</span>)([^\n]*<!--pages-->)?')
SEGMENT_MARK = re.compile(r"<!--segment (\d+)-->")
FLOW_RUN = re.compile(rb'<meta name="flow-run" content="([\w-]+)">')
HEAD_BYTES = 500

Links = dict[str, str]  # addresses by title


@dataclass(frozen=True)
class Comparison:
    run_id: str
    written_at: datetime
    flow_run_id: str | None


class Menu:
    def __init__(self, reports: Path, servers: Mapping[str, str], release: Release | None) -> None:
        """`servers` has the addresses of the UIs of `MLflow` and `Prefect`."""
        self.reports, self.release = reports, release
        self.servers = {name: _without_credentials(url) for name, url in servers.items()}

    def pages(self, run_id: str | None = None) -> Links:
        """With the reports of the last run and comparison or, where it has them, of `run_id`."""
        last_run = self.release.last_run if self.release else None
        runs = [
            last_run.run_id if last_run else None,
            *(each.run_id for each in self.comparisons()[:1]),
            run_id,
        ]
        links = {"Overview": "/", "Search": "/search", "Segments": "/segments"}
        for each in filter(None, runs):
            links |= self.reports_of(each)
        return links

    def reports_of(self, run_id: str) -> Links:
        if not (run_id.isalnum() and run_id.isascii() and len(run_id) <= 64):
            return {}
        kept = (name for name in TITLES if (self.reports / run_id / name).is_file())
        return {TITLES[name]: f"/reports/{run_id}/{name}" for name in kept}

    def records_of(self, run_id: str | None, flow_run_id: str | None) -> Links:
        """Commands such as `promote` are no Prefect flows."""
        paths = {"MLflow": ("#/runs", run_id), "Prefect": ("runs/flow-run", flow_run_id)}
        return {
            name: f"{self.servers[name].rstrip('/')}/{path}/{quote(key)}"
            for name, (path, key) in paths.items()
            if key and name in self.servers
        }

    def comparisons(self) -> list[Comparison]:
        """The newest first. They publish nothing, so their leaderboards are the only record here."""
        found = []
        for page in self.reports.glob(f"*/{PAGES['leaderboard']}"):
            with page.open("rb") as file:
                flow_run = FLOW_RUN.search(file.read(HEAD_BYTES))
            written_at = datetime.fromtimestamp(page.stat().st_mtime, UTC)
            found.append(Comparison(page.parent.name, written_at, flow_run[1].decode() if flow_run else None))
        return sorted(found, key=lambda each: each.written_at, reverse=True)

    def served(self, run_id: str, name: str) -> str | None:
        """A stored page with this menu in it, and with links to its segments' members."""
        if TITLES.get(name) not in self.reports_of(run_id):
            return None
        runs: list[Entry | Comparison] = [
            *(self.release.entries if self.release else []),
            *self.comparisons(),
        ]
        flow_run_id = next((each.flow_run_id for each in runs if each.run_id == run_id), None)
        records = {
            f"This run in {title} ↗": url for title, url in self.records_of(run_id, flow_run_id).items()
        }
        menu = _anchors(self.pages(run_id) | records)
        page = OWN_MENU.sub(
            lambda found: found[1] + menu, (self.reports / run_id / name).read_text("utf-8"), 1
        )
        return SEGMENT_MARK.sub(_segment_links, page)


def _segment_links(mark: re.Match[str]) -> str:
    links = {"Today's members": f"/segments/{mark[1]}", "Download them as CSV": f"/segments/{mark[1]}.csv"}
    return f'<p class="actions">{_anchors(links)}</p>'


def _anchors(links: Links) -> str:
    return "".join(f'<a href="{escape(url)}">{escape(title)}</a>' for title, url in links.items())


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()

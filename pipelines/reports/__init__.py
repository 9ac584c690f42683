"""Reports: a run's JSON artifacts, and the HTML pages that are rendered from them alone."""

from ..artifacts import write_artifacts
from .leaderboard import write_leaderboard
from .link_report import write_report
from .page import PAGES
from .profile import profile_log

__all__ = ["PAGES", "profile_log", "write_artifacts", "write_leaderboard", "write_report"]

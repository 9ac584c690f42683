"""The dashboard: a read-only web app over a workspace's DuckDB views."""

from .app import dashboard_app

__all__ = ["dashboard_app"]

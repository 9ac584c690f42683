"""DuckDB's part between ingest and training: ids, splits and snapshots."""

from .dataset import prepare

__all__ = ["prepare"]

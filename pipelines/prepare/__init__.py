"""DuckDB's part between ingest and training: ids, splits and snapshots."""

from .dataset import prepare
from .splits import Split, backtest_split, split, split_by_shares

__all__ = ["Split", "backtest_split", "prepare", "split", "split_by_shares"]

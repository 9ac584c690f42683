"""The event store: Parquet files that never change, and one manifest that says which of them count."""

from .erasure import Erasure, Found
from .result import IngestResult
from .rewrite import Rewrite
from .store import EventStore

__all__ = ["Erasure", "EventStore", "Found", "IngestResult", "Rewrite"]

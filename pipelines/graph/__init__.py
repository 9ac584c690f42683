"""A log as arrays: events, ids, the neighbour index and the negative sampler."""

from .dataset import Dataset
from .history import History
from .log import EventLog
from .negatives import NegativeSampler
from .schema import Scaler, Schema
from .vocabulary import UNKNOWN, Vocabulary

__all__ = ["UNKNOWN", "Dataset", "EventLog", "History", "NegativeSampler", "Scaler", "Schema", "Vocabulary"]

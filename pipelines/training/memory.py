"""Refuses a job that memory cannot hold, before it has cost anything."""

from collections import Counter

import torch

from ..errors import SettingsError
from ..graph import Dataset
from ..graph.arrays import distinct
from ..signals.tallies import tally_bytes
from .device import choose_device
from .host import memory_limit
from .model import FEWER_EVENTS, Model
from .settings import ModelSettings

MOST_EVENTS = 2**30  # events and ordered pairs are numbered in 32 bits
LIBRARY_BYTES = 700_000_000
EVENT_BYTES, NODE_BYTES = 70, 400  # the history, its index, the ids, and what passes over them allocate


def check_event_count(events: int, settings: ModelSettings) -> None:
    """What can be told from the count alone, before the events are prepared."""
    if events > MOST_EVENTS:
        raise SettingsError(
            f"A model takes {MOST_EVENTS:,} events, and these are {events:,}: {FEWER_EVENTS}."
        )
    _require(Counter({FEWER_EVENTS: EVENT_BYTES * events}), LIBRARY_BYTES, *_host_memory(settings))


def check_memory(dataset: Dataset, *jobs: tuple[type[Model], ModelSettings], evaluated: bool = False) -> None:
    """The jobs run one after another, so each must fit by itself. `evaluated` adds what an evaluation keeps."""
    of_log = Counter({FEWER_EVENTS: _log_bytes(dataset, evaluated)})
    for model_type, settings in jobs:
        with torch.device("meta"):
            model = model_type(settings, dataset.schema)
        of_model = model.footprint(dataset.train_stop, len(dataset.history.nodes))
        if (device := choose_device(settings.device)).type == "cuda":
            _require(of_model, 0, torch.cuda.get_device_properties(device).total_memory, "the GPU has")
            of_model = Counter()
        _require(of_log + of_model, LIBRARY_BYTES, *_host_memory(settings))


def _log_bytes(dataset: Dataset, evaluated: bool) -> int:
    log, nodes, schema = dataset.history.log, len(dataset.history.nodes), dataset.schema
    pairs = len(distinct(log.pair_keys(schema.undirected)))
    copies = 2 if evaluated else 1  # evaluation keeps a bookmark
    tallies = copies * tally_bytes(schema, nodes, pairs)
    return EVENT_BYTES * len(log) + NODE_BYTES * nodes + 2 * log.features.nbytes + tallies


def _host_memory(settings: ModelSettings) -> tuple[int, str]:
    if settings.max_memory:
        return settings.max_memory, "max_memory allows"
    return memory_limit(), "this machine has"


def _require(needs: Counter[str], fixed: int, limit: int, holder: str) -> None:
    if (total := fixed + needs.total()) > limit:
        [(change, size)] = needs.most_common(1)
        raise SettingsError(
            f"This job needs about {total / 1e9:,.1f} GB of memory, and {holder} {limit / 1e9:,.1f} GB. "
            f"Of that, {size / 1e9:,.1f} GB shrinks if you {change}. "
            "If more memory is there to use, set max_memory, such as 64GB."
        )

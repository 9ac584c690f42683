"""Refuses a job that memory cannot hold, before it has cost anything."""

import os
from collections import Counter
from pathlib import Path

import torch

from ..errors import SettingsError
from ..graph import Dataset
from ..graph.arrays import distinct
from ..signals.tallies import tally_bytes
from .device import choose_device
from .model import FEWER_EVENTS, Model
from .settings import ModelSettings

MOST_EVENTS = 2**30  # events and ordered pairs are numbered in 32 bits
LIBRARY_BYTES = 700_000_000
EVENT_BYTES, NODE_BYTES = 70, 400  # the history, its index, the ids, and what passes over them allocate
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_event_count(events: int, settings: ModelSettings) -> None:
    """What can be told from the count alone, before the events are prepared."""
    if events > MOST_EVENTS:
        raise SettingsError(
            f"A model takes {MOST_EVENTS:,} events, and these are {events:,}: {FEWER_EVENTS}."
        )
    _require(Counter({FEWER_EVENTS: EVENT_BYTES * events}), LIBRARY_BYTES, *_host_memory(settings))


def check_memory(model_type: type[Model], settings: ModelSettings, dataset: Dataset) -> None:
    of_log, of_model = memory_needed(model_type, settings, dataset)
    if (device := choose_device(settings.device)).type == "cuda":
        _require(of_model, 0, torch.cuda.get_device_properties(device).total_memory, "the GPU has")
        of_model = Counter()
    _require(of_log + of_model, LIBRARY_BYTES, *_host_memory(settings))


def memory_needed(
    model_type: type[Model], settings: ModelSettings, dataset: Dataset
) -> tuple[Counter[str], Counter[str]]:
    """Bytes for the log and for the model, each by the change that would save them."""
    log, nodes, schema = dataset.history.log, len(dataset.history.nodes), dataset.schema
    pairs = len(distinct(log.pair_keys(schema.undirected)))
    copies = 1 + (dataset.validation_stop < len(log))  # evaluation keeps a bookmark
    tallies = copies * tally_bytes(schema, nodes, pairs)
    of_log = EVENT_BYTES * len(log) + NODE_BYTES * nodes + 2 * log.features.nbytes + tallies
    with torch.device("meta"):
        model = model_type(settings, schema)
    return Counter({FEWER_EVENTS: of_log}), model.footprint(dataset.train_stop, nodes)


def _host_memory(settings: ModelSettings) -> tuple[int, str]:
    if settings.max_memory:
        return settings.max_memory, "max_memory allows"
    stated = [Path(file).read_text().strip() for file in CONTAINER_LIMITS if Path(file).exists()]
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *(int(limit) for limit in stated if limit.isdigit())]), "this machine has"


def _require(needs: Counter[str], fixed: int, limit: int, holder: str) -> None:
    if (total := fixed + needs.total()) > limit:
        [(change, size)] = needs.most_common(1)
        raise SettingsError(
            f"This job needs about {total / 1e9:,.1f} GB of memory, and {holder} {limit / 1e9:,.1f} GB. "
            f"Of that, {size / 1e9:,.1f} GB shrinks if you {change}. "
            "If more memory is there to use, set max_memory, such as 64GB."
        )

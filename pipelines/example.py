"""A synthetic shop log with communities, repeats, a daily rhythm and newcomers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

START = np.datetime64("2024-01-01T00:00:00")
DAYS = 90
COMMUNITIES = 6
REPEAT_SHARE, LOYAL_SHARE, NEWCOMER_SHARE = 0.4, 0.9, 0.3


def example_log(
    events: int = 8000, seed: int = 0, users: int | None = None, items: int | None = None
) -> pa.Table:
    """Columns `user`, `item` and `time`. A node's community is its number modulo 6."""
    rng = np.random.default_rng(seed)
    users, items = users or max(events // 25, COMMUNITIES), items or max(events // 40, COMMUNITIES)
    hours = rng.normal(np.where(rng.random(events) < 0.4, 12, 19.5), 2) % 24
    seconds = np.sort((rng.integers(DAYS, size=events) * 24 + hours) * 3600).astype(np.int64)
    present = 1 - NEWCOMER_SHARE * np.linspace(1, 0, events)  # the share of nodes that have arrived
    user = _pick(users, present, 1.0, rng)
    community = np.where(
        rng.random(events) < LOYAL_SHARE, user % COMMUNITIES, rng.integers(COMMUNITIES, size=events)
    )
    item = _pick(max(items // COMMUNITIES, 1), present, 1.2, rng) * COMMUNITIES + community
    item = item[_originals(user, rng)]
    return pa.table({"user": _ids("user-", user), "item": _ids("item-", item), "time": START + seconds})


def _pick(nodes: int, present: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """For each event, one of the nodes present, by a heavy-tailed weight."""
    weights = np.cumsum(rng.lognormal(0, spread, nodes))
    return np.searchsorted(
        weights, rng.random(len(present)) * weights[np.ceil(present * nodes).astype(int) - 1]
    )


def _originals(user: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each event, the event whose item it takes: itself or, for a repeat, one of its user's last few."""
    order = np.argsort(user, kind="stable")
    earlier = np.maximum(np.arange(len(user)) - rng.geometric(0.4, len(user)), 0)
    repeats = (rng.random(len(user)) < REPEAT_SHARE) & (user[order][earlier] == user[order])
    original = np.arange(len(user))
    original[order[repeats]] = order[earlier[repeats]]
    while not np.array_equal(original[original], original):
        original = original[original]
    return original


def _ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

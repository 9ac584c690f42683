"""A shop whose truth is known: who has left, who is busy, what goes together, and what each item costs."""

from functools import cache

import numpy as np
import pandas as pd

import tidegraph

USERS, ITEMS, DAYS, GROUPS = 240, 48, 140, 4
CUT = "2024-05-13"  # a week before the end
LISTS = {
    "again": {"seen": "only", "not_within": "2d"},
    "new-bags": {"seen": "never", "targets": "category = 'bags' AND stock > 0", "k": 3},
}
SETTINGS = {"horizon": "7d", "value": "quantity * price", "epochs": 1, "validation": 0, "encoder": "none"}


def has_left(user):
    return user % 3 == 0


def orders():
    """A third of the users leave half-way. Each keeps to one group of items, and odd ones come thrice as often."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        days = np.flatnonzero(
            rng.random(DAYS // 2 if has_left(user) else DAYS) < (0.24 if user % 2 else 0.08)
        )
        for day in days:
            time = pd.Timestamp("2024-01-01") + pd.Timedelta(days=day, seconds=int(rng.integers(80_000)))
            first = rng.integers(ITEMS // GROUPS) * GROUPS + user // 6 % GROUPS
            for item in (first, (first + GROUPS) % ITEMS):
                rows.append((f"u{user}", f"i{item}", time, 1 + user % 5, 2.5))
    return pd.DataFrame(rows, columns=["user", "item", "time", "quantity", "price"]).sort_values("time")


def products():
    number = np.arange(ITEMS)
    return pd.DataFrame(
        {
            "item": [f"i{each}" for each in number],
            "title": [f"<b>Thing</b> {each}" for each in number],
            "category": np.where(number % 3, "mugs", "bags"),
            "stock": number % 9,
        }
    )


BAGS_IN_STOCK = {f"i{number}" for number in range(0, ITEMS, 3) if number % 9}


@cache
def shop_events():
    return tidegraph.read_events(orders(), graph="bipartite", nodes=products()).split(CUT)


@cache
def _fitted():
    return tidegraph.fit(shop_events()[0], lists=LISTS, block=["i1"], **SETTINGS)


def shop_model():
    return _fitted().copy()

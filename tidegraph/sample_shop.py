"""The tutorial's synthetic shop: `python -m tidegraph.sample_shop FOLDER` writes its exports and its products."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from .pipelines.example import COMMUNITIES, example_log

ROWS, CUSTOMERS, PRODUCTS = 5000, 300, 96
GUEST_SHARE, RETURN_SHARE = 0.03, 0.02
STYLES = ("Small", "Large", "Classic", "Deluxe")
RANGES = {
    "coffee": ("espresso cup", "grinder", "milk jug", "filter"),
    "garden": ("trowel", "watering can", "planter", "seed tray"),
    "baking": ("cake tin", "whisk", "rolling pin", "piping bag"),
    "toys": ("puzzle", "kite", "spinning top", "train set"),
    "stationery": ("notebook", "fountain pen", "diary", "pencil case"),
    "camping": ("lantern", "flask", "hammock", "stove"),
}


def write_shop(folder: Path) -> None:
    """`exports/` has a file for each month, and `next-day.csv` has the day that follows them."""
    rng = np.random.default_rng(0)
    products = _products(rng)
    orders = _orders(products, rng)
    is_last_day = orders["ordered_at"].dt.date == orders["ordered_at"].max().date()
    (folder / "exports").mkdir(parents=True)
    for month, rows in orders[~is_last_day].groupby(orders["ordered_at"].dt.strftime("%Y-%m")):
        rows.to_csv(folder / "exports" / f"{month}.csv", index=False)
    orders[is_last_day].to_csv(folder / "next-day.csv", index=False)
    products.to_csv(folder / "products.csv", index=False)


def _products(rng: np.random.Generator) -> pd.DataFrame:
    """As in the example log, a product's number modulo 6 is its range."""
    ranges = list(RANGES.items())
    rows = []
    for number in range(PRODUCTS):
        (category, things), place = ranges[number % COMMUNITIES], number // COMMUNITIES
        rows.append(
            (f"P{100 + number}", f"{STYLES[place // len(things)]} {things[place % len(things)]}", category)
        )
    products = pd.DataFrame(rows, columns=["product", "name", "category"])
    return products.assign(price=rng.integers(3, 40, PRODUCTS) - 0.05, stock=rng.integers(0, 9, PRODUCTS) * 5)


def _orders(products: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    log = example_log(ROWS, users=CUSTOMERS, items=PRODUCTS).to_pandas()
    customer, product = (log[name].str.partition("-")[2].astype(int) for name in ("user", "item"))
    columns = {
        "ordered_at": log["time"],
        "customer": ("C" + (1000 + customer).astype(str)).mask(rng.random(ROWS) < GUEST_SHARE),
        "product": products["product"].to_numpy()[product],
        "quantity": np.where(rng.random(ROWS) < RETURN_SHARE, -1, rng.geometric(0.6, ROWS)),
        "price": products["price"].to_numpy()[product],
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a folder that does not exist yet: python -m tidegraph.sample_shop shop")
    write_shop(Path(sys.argv[1]))
    print(f"Wrote a synthetic shop to {sys.argv[1]}.")

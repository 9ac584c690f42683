"""JODIE's ranking on wikipedia, and its memory with a million users."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import tidegraph
from benchmarks.logs import read_log
from benchmarks.measure import isolated, print_table
from benchmarks.protocols import PAPERS_FORM, fit_early_stopped, ranks_among_all
from tidegraph.pipelines.clock import SECOND, Clock

USERS, ITEMS, EVENTS = 1_000_000, 10_000, 1_500_000


def quality(data: Path) -> None:
    """80/10/10, every test event against all items, with the weights frozen."""
    events = read_log(data, "wikipedia")
    start = round(0.9 * len(events))
    model = fit_early_stopped(events[:start], "jodie", validation=1 / 9, device="cpu", **PAPERS_FORM)
    model.observe(events[start:])
    ranks = ranks_among_all(model, 2 * np.arange(start, len(events)))
    print_table(
        ["wikipedia", "MRR", "Recall@10"],
        [["JODIE", f"{np.mean(1 / ranks):.3f}", f"{np.mean(ranks <= 10):.3f}"]],
    )


def fit_a_million_users() -> int:
    """Synthetic: every user has a training event, and items are heavy-tailed."""
    rng = np.random.default_rng(0)
    users = np.append(rng.permutation(USERS), rng.integers(USERS, size=EVENTS - USERS))
    ids = {"source": users, "target": rng.zipf(1.2, EVENTS) % ITEMS}
    table = pa.table({name: pa.array(column).cast(pa.string()) for name, column in ids.items()})
    events = tidegraph.Events(table.append_column("time", [np.arange(EVENTS) * SECOND]), "bipartite", Clock())
    # The second epoch holds the most: the optimiser's moments and the best weights so far.
    model = fit_early_stopped(events, "jodie", epochs=2, batch_size=2000, device="cpu", **PAPERS_FORM)
    model.recommend(table["source"][:1000])
    return model.model.schema.trained_nodes - 1


def memory() -> None:
    nodes, peak = isolated(fit_a_million_users)
    print_table(
        ["Synthetic events", "Trained nodes", "Peak MB"], [[f"{EVENTS:,}", f"{nodes:,}", f"{peak:.0f}"]]
    )


def run(data: Path) -> None:
    quality(data)
    memory()

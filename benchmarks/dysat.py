"""DySAT's next-snapshot AUC under its paper's protocol, and the time and memory of a whole fit."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import tidegraph
from benchmarks.logs import read_log
from benchmarks.measure import isolated, print_table, timed
from benchmarks.protocols import PAPERS_FORM, fit_early_stopped
from tidegraph.pipelines.clock import DAY
from tidegraph.pipelines.metrics import area_under_curve

SNAPSHOTS, LENGTH, SKIPPED = 13, 10 * DAY, 5 * DAY
CAPS = (500_000, 50_000, 5_000)
PARTS = {"fit": (0.0, 0.2), "validation": (0.2, 0.4), "test": (0.4, 1.0)}  # of a snapshot's links


def paper_snapshots(data: Path) -> list[tidegraph.Events]:
    """uci up to the end of each snapshot, undirected as in the paper."""
    events = replace(read_log(data, "uci"), graph="undirected")
    times = events.table["time"].to_numpy()
    cuts = np.searchsorted(times, times[0] + SKIPPED + LENGTH * np.arange(SNAPSHOTS + 1))
    return [events[cuts[0] : cut] for cut in cuts[1:]]


def examples(names: list[str], later: tidegraph.Events, rng: np.random.Generator) -> np.ndarray:
    """[2, links, 2] rows in `names`: the later links among those nodes, and as many pairs without a link."""
    rows = {name: row for row, name in enumerate(names)}
    ends = zip(later.table["source"].to_pylist(), later.table["target"].to_pylist(), strict=True)
    links = {tuple(sorted((rows[u], rows[v]))) for u, v in ends if u in rows and v in rows and u != v}
    absent: set[tuple[int, ...]] = set()
    while len(absent) < len(links):
        absent |= {tuple(sorted(rng.choice(len(names), 2, replace=False).tolist()))} - links
    return np.array([rng.permutation(sorted(pairs)) for pairs in (links, absent)])


def next_snapshot_scores(
    known: tidegraph.Events, later: tidegraph.Events, judged: str, **settings: Any
) -> np.ndarray:
    """[2, links]: a fresh model's scores of links and non-links, by logistic regression on Hadamard products."""
    model = tidegraph.fit(known, "dysat", period="240h", validation=0, **PAPERS_FORM | settings)
    table = model.embed(time=later.clock.written(later.table["time"][-1].as_py()))
    embeddings = np.stack(table["embedding"].to_numpy())
    products = embeddings[examples(table["node"].to_pylist(), later, np.random.default_rng(0))].prod(2)
    count = products.shape[1]
    fit, scored = (
        products[:, round(PARTS[part][0] * count) : round(PARTS[part][1] * count)] for part in ("fit", judged)
    )
    classifier = LogisticRegression(max_iter=1000).fit(np.concatenate(fit), np.repeat([1, 0], fit.shape[1]))
    return np.stack([classifier.predict_proba(side)[:, 1] for side in scored])


def whole_fit(data: Path) -> float:
    """Seconds with the defaults, from events in memory: snapshots, walks, training and validation."""
    events, fit = read_log(data, "uci"), fit_early_stopped
    return timed(fit, events, "dysat", device="cpu", **PAPERS_FORM)[1]


def capped_fit(data: Path, train_events: int) -> list[str]:
    """What sampling costs on validation events, in a log small enough to be learned whole too."""
    training = fit_early_stopped(
        read_log(data, "uci"), "dysat", train_events=train_events, **PAPERS_FORM
    ).training
    return [f"{train_events:,}", f"{training.epochs[training.best_epoch - 1].validation:.3f}"]


def quality(data: Path, **settings: Any) -> list[str]:
    logs = paper_snapshots(data)
    scores = [
        next_snapshot_scores(known, whole[len(known) :], "test", **settings)
        for known, whole in pairwise(logs)
    ]
    micro, macro = area_under_curve(*np.hstack(scores)), np.mean([area_under_curve(*each) for each in scores])
    return [f"{100 * micro:.1f}", f"{100 * macro:.1f}"]


def run(data: Path) -> None:
    seconds, memory = isolated(whole_fit, data)
    print_table(["uci", "Seconds", "Peak MB"], [["a whole fit", f"{seconds:.1f}", f"{memory:.0f}"]])
    print_table(["uci, train_events", "Validation AP"], (capped_fit(data, cap) for cap in CAPS))
    print_table(["uci, next snapshot", "Micro AUC", "Macro AUC"], [["DySAT", *quality(data)]])

"""TGC's clusters against true classes: beside its start, without each loss, and beside two static methods."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import tidegraph
from benchmarks.logs import read_log
from benchmarks.measure import isolated, print_table, timed
from benchmarks.planted import drifting_log, planted_log
from tidegraph.pipelines.clock import SECOND, Clock
from tidegraph.pipelines.clustering import ClusterSettings, cluster_events
from tidegraph.pipelines.clustering.input import named, whole_dataset
from tidegraph.pipelines.clustering.labels import UNLABELLED, read_labels
from tidegraph.pipelines.clustering.measures import label_measures
from tidegraph.pipelines.events import Events
from tidegraph.pipelines.reports.clusters import cluster_report

SEEDS = (0, 1, 2)
LABEL_FILES = {
    "school": "node2label.txt",
    "patent": "node2label.txt",
    "dblp": "node2label.txt",
    "workplace": "workplace_InVS15_metadata.txt",
}
LOSSES = {"L_tem": "temporal_weight", "L_node": "node_weight", "L_batch": "batch_weight"}
Method = Callable[
    [Events, int, int], np.ndarray
]  # events, k and a seed give clusters in order of first appearance
Labelled = tuple[Events, np.ndarray]


def tgc(events: Events, k: int | None, seed: int, **settings: Any) -> np.ndarray:
    return tidegraph.cluster(events, k, seed=seed, progress=False, **settings)["cluster"].to_numpy()


def spectral(events: Events, k: int, seed: int) -> np.ndarray:
    """k-means on the top k eigenvectors of the time-collapsed graph, regularised by the mean degree."""
    graph = _collapsed(events)
    scale = sparse.diags_array((graph.sum(1) + graph.sum(1).mean()) ** -0.5)
    _, vectors = eigsh(scale @ graph @ scale, k, which="LA", tol=1e-4, rng=seed)
    return KMeans(k, n_init=10, random_state=seed).fit_predict(normalize(vectors))


def leiden(events: Events, k: int, seed: int) -> np.ndarray:
    """igraph's, by modularity on the time-collapsed graph. It cannot be told k."""
    import igraph

    igraph.set_random_number_generator(random.Random(seed))
    pairs = sparse.triu(_collapsed(events)).tocoo()
    graph = igraph.Graph(pairs.shape[0], np.column_stack(pairs.coords).tolist())
    return np.array(graph.community_leiden("modularity", pairs.data.tolist(), n_iterations=4).membership)


METHODS: dict[str, Method] = {
    "TGC": tgc,
    "its start, untrained": partial(tgc, **dict.fromkeys(LOSSES.values(), 0)),
    **{f"without {loss}": partial(tgc, **{weight: 0}) for loss, weight in LOSSES.items()},
    "spectral": spectral,
    "Leiden": leiden,
}


def run(data: Path) -> None:
    quality(data)
    stability(data)
    choices(data)
    speed(data)
    scale(data)


def quality(data: Path) -> None:
    logs = {name: labelled(data, name) for name in LABEL_FILES} | {"drifting": _drifting()}
    print(f"ACC / NMI / ARI × 100 with the true k, mean of {len(SEEDS)} seeds\n")
    rows = ([name, *(_scored(method, *log) for log in logs.values())] for name, method in METHODS.items())
    print_table(["", *logs], rows)


def stability(data: Path) -> None:
    events = read_log(data, "online-retail")
    first = tgc(events, None, SEEDS[0], side="source")
    found = [first, *(tgc(events, int(first.max()) + 1, seed, side="source") for seed in SEEDS[1:])]
    agreements = ", ".join(f"{adjusted_rand_score(*two):.2f}" for two in combinations(found, 2))
    print_table(
        ["Log", "k", "ARI between seeds"], [["online-retail's customers", first.max() + 1, agreements]]
    )


def choices(data: Path) -> None:
    def rows() -> Iterator[list[Any]]:
        for name in LABEL_FILES:
            events, truth = labelled(data, name)
            chosen = ", ".join(str(tgc(events, None, seed).max() + 1) for seed in SEEDS)
            yield [name, truth.max() + 1, chosen, _scored(tgc, _on_other_clock(events), truth)]

    print_table(["Log", "True k", "Chosen k, by seed", "On the other clock, true k"], rows())


def speed(data: Path) -> None:
    def row(name: str) -> list[str]:
        (_, megabytes), seconds = timed(isolated, _start_to_finish, data, name)
        return [name, f"{seconds:.1f}", f"{megabytes:.0f}"]

    print("A fresh process: imports, reading, choosing k, one rerun for stability, files and report\n")
    print_table(["Log", "Seconds", "Peak MB"], map(row, LABEL_FILES))


def scale(data: Path) -> None:
    row, megabytes = isolated(_large_log, 1_000_000, 3_000_000)
    print("A generated log of 20 communities, with k chosen from the data\n")
    print_table(
        ["Nodes", "Events", "k", "NMI", "Seconds", "Report MB", "Peak MB"], [[*row, f"{megabytes:.0f}"]]
    )


def labelled(data: Path, name: str) -> Labelled:
    events = read_log(data, name)
    return events, read_labels(data / name / LABEL_FILES[name], _nodes(events))


def _drifting() -> Labelled:
    events, final = drifting_log(nodes=1000, k=5, events=30_000, change_at=0.65, seed=0)
    return events, final[_nodes(events)["node"].cast(pa.int64()).to_numpy()]


def _nodes(events: Events) -> pa.Table:
    history = whole_dataset(events).history
    return named(history, history.known(len(history)))


def _collapsed(events: Events) -> sparse.csr_array:
    """Pairs weigh ln(1 + events)."""
    ends = whole_dataset(events).history.log.ends - 1
    graph = sparse.csr_array((np.ones(len(ends)), ends.T), (ends.max() + 1,) * 2)
    return (graph + graph.T).log1p()


def _scored(method: Method, events: Events, truth: np.ndarray) -> str:
    known = truth != UNLABELLED
    runs = [label_measures(truth[known], method(events, int(truth.max()) + 1, seed)[known]) for seed in SEEDS]
    return " / ".join(f"{100 * np.mean([run[name] for run in runs]):.1f}" for name in ("acc", "nmi", "ari"))


def _on_other_clock(events: Events) -> Events:
    """Times in 0..1 become three years of Unix seconds, and seconds become 0..1."""
    times = events.table["time"].to_numpy()
    shares = (times - times[0]) / (times[-1] - times[0])
    ticks = shares * SECOND if events.clock.calendar else (1.5e9 + shares * 1e8).round() * SECOND
    table = events.table.drop_columns("time").append_column("time", [ticks.round().astype(np.int64)])
    return replace(events, table=table, clock=Clock(calendar=not events.clock.calendar))


def _start_to_finish(data: Path, name: str) -> None:
    with TemporaryDirectory() as folder:
        cluster_events(read_log(data, name), ClusterSettings(labels=data / name / LABEL_FILES[name])).save(
            folder
        )
        Path(folder, "clusters.html").write_text(cluster_report(folder), "utf-8")


def _large_log(nodes: int, events: int) -> list[Any]:
    communities = np.arange(nodes) % 20
    found, seconds = timed(cluster_events, planted_log([(communities, events)], 0.9), ClusterSettings())
    with TemporaryDirectory() as folder:
        found.save(folder)
        page = cluster_report(folder).encode()
    table = found.assignments
    nmi = label_measures(communities[table["node"].cast(pa.int64())], table["cluster"].to_numpy())["nmi"]
    sizes = [f"{len(table):,}", f"{events:,}", found.metrics["clusters"]]
    return [*sizes, f"{nmi:.2f}", f"{seconds:.0f}", f"{len(page) / 1e6:.1f}"]

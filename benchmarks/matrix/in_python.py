"""Seconds for each feature through the Python interface."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

import tidegraph
from benchmarks.measure import timed
from benchmarks.protocols import fit_early_stopped
from tidegraph.pipelines.clustering import cluster
from tidegraph.pipelines.example import example_log
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.prepare.snapshots import build_snapshots
from tidegraph.pipelines.recommending import prepare_for
from tidegraph.pipelines.reports import profile_log

from .inputs import Log

SAMPLE = 20  # rankings in `evaluate`
WARM_UP_EVENTS = 2000
# The ranker's trial would choose different work at each size, and the shared term would time the ranker's code again.
RANKER, OTHERS = {"encoder": "none"}, {"pair_history": False}


def data_features(log: Log) -> dict[str, float]:
    """What does not depend on the model. Batches and snapshots have no public call, so their own code is timed."""
    row: dict[str, float] = {}
    tidegraph.read_events(example_log(WARM_UP_EVENTS), graph="bipartite")  # imports
    events, row["Ingest"] = timed(tidegraph.read_events, log.path, graph=log.graph)
    cluster(events[:WARM_UP_EVENTS])
    dataset, row["Prepare"] = timed(prepare_for, events, model_settings("ranker", {}), 0.15)
    row["Batches, ms"] = 1000 * timed(dataset.history.log.batches, 200, 0, len(events))[1]
    row["Snapshots"] = timed(build_snapshots, dataset, model_settings("dysat", {}))[1]
    del dataset
    row["Profile"] = timed(profile_log, events)[1]
    row["Cluster"] = timed(cluster, events)[1]
    return row


def model_features(log: Log, name: str, folder: Path) -> dict[str, float]:
    """Models put off work until a question comes, so a step that changes the state ends with one."""
    events, row = tidegraph.read_events(log.path, graph=log.graph), {}
    earlier, later = events[: (cut := len(events) * 85 // 100)], events[cut:]
    own = RANKER if name == "ranker" else OTHERS
    tidegraph.fit(events[:WARM_UP_EVENTS], name, epochs=1).recommend(reasons=True)  # imports and kernels

    def answering(job: Callable[[], Any]) -> Any:
        fitted = job() or model
        fitted.recommend(log.asking[0])
        return fitted

    model, row["Fit"] = timed(answering, lambda: fit_early_stopped(earlier, name, epochs=1, **own))
    row["Save"] = timed(model.save, folder)[1]
    model = None
    model, row["Load"] = timed(tidegraph.load, folder)
    row["Evaluate"] = timed(tidegraph.evaluate, model, later, SAMPLE)[1]
    row["First answer"] = timed(model.recommend, log.asking[0])[1]
    row["Observe"] = timed(answering, lambda: model.observe(later))[1]
    row["Top 10 for one, ms"] = 1000 * float(
        np.median([timed(model.recommend, one)[1] for one in log.asking])
    )
    row["Top 10 for all"] = timed(model.recommend, reasons=True)[1]
    row["Related for all"] = timed(model.related, pc.unique(events.table["target"]))[1]
    row["Forecasts"] = timed(model.forecast)[1]
    return row

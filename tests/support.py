"""Small logs for tests."""

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from tidegraph.pipelines.clock import HOUR, SECOND, Clock
from tidegraph.pipelines.events import Events
from tidegraph.pipelines.example import example_log
from tidegraph.pipelines.models import model_class, model_settings
from tidegraph.pipelines.prepare import prepare, split, split_by_shares
from tidegraph.pipelines.recommending import prepare_for

STEPS = Clock(calendar=False)


def events_of(rows, graph="directed", **columns):
    """Events from (source, target, step) rows in order of time."""
    sources, targets, steps = zip(*rows, strict=True)
    table = {
        "source": [str(source) for source in sources],
        "target": [str(target) for target in targets],
        "time": pa.array([step * SECOND for step in steps], pa.int64()),
    }
    return Events(pa.table(table | columns), graph, STEPS)


def example_events(events=900, graph="bipartite", seed=0, resolution=6 * HOUR):
    """The example log on a coarse clock, so that many events share a timestamp."""
    log = example_log(events, seed)
    ticks = log["time"].cast(pa.timestamp("ns")).cast(pa.int64()).to_numpy()
    source, target = (log[name].to_pylist() for name in ("user", "item"))
    if graph != "bipartite":
        source, target = ([name.split("-")[1] for name in names] for names in (source, target))
    table = pa.table({"source": source, "target": target, "time": ticks // resolution * resolution})
    return Events(table, graph, Clock())


def with_columns(events, **columns):
    table = pa.table(dict(zip(events.table.column_names, events.table.columns, strict=True)) | columns)
    return Events(**vars(events) | {"table": table})


def vectors(values):
    values = np.asarray(values, np.float32)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def untrained(name, events, **settings):
    """A model with its initial weights, in node numbers, whose history is all of `events`."""
    chosen = model_settings(name, {"validation": 0} | settings)
    dataset = prepare_for(events, chosen)
    model = model_class(name)(chosen, dataset.schema).eval()
    model.attach(dataset.history)
    return model


def streams(nodes=6, steps=12, longest=40):
    """Hypothesis: rows for `events_of`, with self-loops, repeats and shared times."""
    row = st.tuples(st.integers(1, nodes), st.integers(1, nodes), st.integers(0, steps))
    return st.lists(row, min_size=1, max_size=longest).map(lambda rows: sorted(rows, key=lambda row: row[2]))


def split_70_15_15(events):
    dataset = prepare(events)
    return split(dataset, events, split_by_shares(dataset.history.log, 0.15, 0.15))

"""What happened after the last publication, against what was published and against the time before."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.spatial.distance import jensenshannon

from ..forecasting import Forecast
from ..forecasting.outcomes import outcomes_between
from ..graph import History
from ..graph.vocabulary import SOURCE, TARGET
from ..metrics import area_under_curve
from ..recommending import Policy
from .forecasts import elapsed_share, within
from .horizon import ALL, K, period_after

MOST_SOURCES = 100_000


def live_scores(published: pa.Table, as_of: int, horizon: int, policy: Policy) -> dict[str, float]:
    """Published lists (source, rank, target) against the events of the horizon after them.

    The scores are over the sources that had a list and then acted; `live_listed_share` says how many those were.
    """
    log, nodes = policy.history.log, policy.history.nodes
    if log.time[-1] <= as_of:
        return {}
    resumed = int(log.time[log.position(as_of + 1)])  # a shop may be closed for longer than the horizon
    period = period_after(policy, resumed, horizon, MOST_SOURCES, np.random.default_rng(0))
    if not len(period.sources):
        return {}
    acted = pc.field("source").isin(nodes.decode(period.sources))
    published = published.filter(acted & (pc.field("rank") <= K))
    rows = np.searchsorted(period.sources, nodes.encode(published["source"].to_pylist(), SOURCE))
    lists = np.zeros((len(period.sources), K), np.int32)
    lists[rows, published["rank"].to_numpy() - 1] = nodes.encode(published["target"].to_pylist(), TARGET)
    listed = np.unique(rows)
    grades = period.grade(lists, ALL) if len(listed) else {}
    return {f"live_{metric}": float(values[listed].mean()) for metric, values in grades.items()} | {
        "live_sources": len(listed),
        "live_listed_share": len(listed) / len(lists),
    }


def live_forecasts(
    published: pa.Table, as_of: int, horizon: int, history: History, undirected: bool
) -> dict[str, float]:
    """Published forecasts against as much of their horizon as has passed. A ratio is predicted over actual."""
    if history.log.time[-1] <= as_of or not len(published):
        return {}
    sources = history.nodes.encode(published["source"].to_pylist(), SOURCE)
    forecast = Forecast(*(published[name].fill_null(0).to_numpy().astype(float) for name in Forecast._fields))
    forecast = within(forecast, elapsed_share(history, as_of + 1, horizon))
    outcomes = outcomes_between(history, undirected, as_of + 1, as_of + 1 + horizon)
    acted = outcomes.events[sources] > 0
    totals = {
        "active": (forecast.probability, acted),
        "events": (forecast.events, outcomes.events[sources]),
        "value": (forecast.value, outcomes.value[sources] * (published["value"].null_count == 0)),
    }
    measures = {
        f"live_{name}_ratio": float(predicted.sum() / actual.sum())
        for name, (predicted, actual) in totals.items()
        if actual.sum()
    }
    if acted.any() and not acted.all():
        measures["live_activity_auc"] = area_under_curve(
            forecast.probability[acted], forecast.probability[~acted]
        )
    return measures


def drift(history: History, as_of: int) -> dict[str, float]:
    """The events after `as_of` against those of an equally long time before it."""
    log = history.log
    length = min(int(log.time[-1]) - as_of, as_of - int(log.time[0]) + 1)
    if length <= 0:
        return {}
    start, middle, stop = log.position([as_of + 1 - length, as_of + 1, as_of + 1 + length])
    before, after = log[start:middle], log[middle:stop]
    if not len(before) or not len(after):
        return {}
    counts = [np.bincount(part.target, minlength=len(history.nodes)) for part in (before, after)]
    return {
        "target_drift": float(np.nan_to_num(jensenshannon(*counts, base=2))),
        "new_source_share": float(np.mean(~history.is_known(np.unique(after.source), middle))),
        "volume_ratio": len(after) / len(before),
    }

"""Forecasts against what then happened, beside simple rules."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit
from scipy.stats import spearmanr

from ..forecasting import Forecast
from ..forecasting.activity import GOAL_VISITS, LAST_GOAL, SCALES, read_activity
from ..forecasting.inputs import MOST_EVENTS, RECENCY_LIMITS, VISITS_IN_HORIZON
from ..forecasting.outcomes import goal_slots, outcomes_between
from ..graph import UNKNOWN, History
from ..graph.arrays import sample
from ..metrics import area_under_curve
from ..recommending import Policy, top_k
from .horizon import K
from .scores import MODEL

if TYPE_CHECKING:
    from ..training.model import Model

SOURCES, LISTS = 100_000, 1000  # over all cut-offs
GROUPS = ("recent", "lapsing", "dormant")  # by RECENCY_LIMITS
TOP_SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)
EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)  # of the bins of probability
FEWEST_IN_BIN = 20

Columns = dict[str, np.ndarray]


def judge_forecasts(model: "Model", policy: Policy, cuts: Sequence[int]) -> dict[str, Any] | None:
    """Over the sources known at each cut-off, silent or not. None unless some acted and some did not."""
    rng = np.random.default_rng(0)
    rows = _joined([_sources_at(model, cut, SOURCES // len(cuts), rng) for cut in cuts])
    acted = rows["actual_active"] > 0
    if acted.all() or not acted.any():
        return None
    faded = max(rows["faded"].T, key=lambda counts: area_under_curve(counts[acted], counts[~acted]))
    rankings = {MODEL: rows["predicted_active"], "faded_count": faded, "latest_activity": -rows["silence"]}
    amounts = ["active", "events", *["value"] * bool(model.settings.value)]
    groups = {"all": np.ones(len(acted), bool)} | {
        name: np.searchsorted(RECENCY_LIMITS, rows["silence"]) == number for number, name in enumerate(GROUPS)
    }
    return {
        "rows": len(acted),
        "cut_offs": len(cuts),
        "share_elapsed": elapsed_share(model.history, cuts[-1], model.horizon),
        "auc": {name: area_under_curve(own[acted], own[~acted]) for name, own in rankings.items()},
        "top_shares": TOP_SHARES,
        "lift": {name: _lift(own, acted, rng) for name, own in rankings.items()},
        "calibration": _calibration(rows["predicted_active"], acted, np.ones(len(acted))),
        "totals": {name: _totals(rows, own, amounts) for name, own in groups.items() if own.any()},
        "value": _value_errors(rows, groups["recent"]) if model.settings.value else None,
        "lists": _judge_lists(model, policy, cuts, rng) if model.heads.chance else None,
    }


def forecast_metrics(judged: Mapping[str, Any]) -> dict[str, float]:
    """Each ratio is the predicted total over the actual one."""
    totals = judged["totals"]["all"]["amounts"] | ({"list_hits": judged["lists"]} if judged["lists"] else {})
    ratios = {
        f"{name}_ratio": own["predicted"] / own["actual"] for name, own in totals.items() if own["actual"]
    }
    return {"activity_auc": judged["auc"][MODEL]} | ratios


def elapsed_share(history: History, start: int, horizon: int) -> float:
    """How much of the horizon from `start` the log covers."""
    return min((int(history.log.time[-1]) + 1 - start) / horizon, 1.0)


def within(forecast: Forecast, share: float) -> Forecast:
    """For that share of the horizon, at an even pace."""
    return Forecast(1 - (1 - forecast.probability) ** share, forecast.events * share, forecast.value * share)


def _sources_at(model: "Model", cut: int, most: int, rng: np.random.Generator) -> Columns:
    history, horizon, undirected = model.history, model.horizon, model.schema.undirected
    sources = sample(history.known_sources(int(history.log.position(cut))), most, rng)
    share, times = elapsed_share(history, cut, horizon), np.full(len(sources), cut)
    # The rules' scales run from 256 horizons down to a thousandth of one.
    scales = 4 ** (SCALES // 2 - 1) * horizon, horizon / VISITS_IN_HORIZON
    activity = read_activity(history, undirected, sources, times, *scales, MOST_EVENTS)
    columns = {"faded": activity.counts[:, GOAL_VISITS], "silence": activity.ages[:, LAST_GOAL] / horizon}
    amounts = {"predicted": within(model.heads.forecast(history, sources, cut), share)}
    for name, start in {"actual": cut, "before": cut - round(share * horizon)}.items():
        outcomes = outcomes_between(history, undirected, start, start + round(share * horizon))
        amounts[name] = Forecast(
            outcomes.events[sources] > 0, outcomes.events[sources], outcomes.value[sources]
        )
    return columns | {
        f"{name}_{amount}": values.astype(float)
        for name, own in amounts.items()
        for amount, values in zip(("active", "events", "value"), own, strict=True)
    }


def _totals(rows: Columns, chosen: np.ndarray, amounts: list[str]) -> dict[str, Any]:
    sums = {
        amount: {
            name: float(rows[f"{name}_{amount}"][chosen].sum()) for name in ("predicted", "actual", "before")
        }
        for amount in amounts
    }
    return {"sources": int(chosen.sum()), "amounts": sums}


def _lift(ranking: np.ndarray, acted: np.ndarray, rng: np.random.Generator) -> list[float]:
    """How many times likelier than all sources the top ones were to act."""
    ordered = acted[np.lexsort([rng.random(len(acted)), -ranking])]
    return [float(ordered[: max(round(share * len(acted)), 1)].mean() / acted.mean()) for share in TOP_SHARES]


def _calibration(predicted: np.ndarray, happened: np.ndarray, weights: np.ndarray) -> list[dict[str, float]]:
    bins = np.searchsorted(EDGES, predicted)
    return [
        {
            "predicted": float(np.average(predicted[own], weights=weights[own])),
            "actual": float(np.average(happened[own], weights=weights[own])),
            "rows": int(own.sum()),
        }
        for own in (bins == number for number in np.unique(bins))
        if own.sum() >= FEWEST_IN_BIN
    ]


def _value_errors(rows: Columns, recent: np.ndarray) -> dict[str, dict[str, float]] | None:
    """Among the recently active, for whom "as last period" says something."""
    actual = rows["actual_value"][recent]
    guesses = {MODEL: rows["predicted_value"][recent], "as_last_period": rows["before_value"][recent]}
    if not all(len(np.unique(values)) > 1 for values in (actual, *guesses.values())):
        return None
    return {
        name: {
            "spearman": float(spearmanr(own, actual)[0]),
            "rmse": float(np.mean((own - actual) ** 2) ** 0.5),
        }
        for name, own in guesses.items()
    }


def _judge_lists(
    model: "Model", policy: Policy, cuts: Sequence[int], rng: np.random.Generator
) -> dict[str, Any] | None:
    """The probabilities on the lists. Sources that acted and those that did not are sampled apart, and weighted."""
    history, parts = model.history, []
    for cut in cuts:
        slots = goal_slots(history, model.schema.undirected, cut, cut + model.horizon)
        sources, targets = history.log.slot_nodes[[slots, slots ^ 1]].astype(np.int64)
        known = history.known_sources(int(history.log.position(cut)))
        for group in (np.intersect1d(known, sources), np.setdiff1d(known, sources)):
            chosen = sample(group, max(LISTS // (2 * len(cuts)), 1), rng).astype(np.int32)
            lists, odds = top_k(model, policy, chosen, cut, K, ahead=True)
            listed, pairs = lists != UNKNOWN, chosen[:, None].astype(np.int64) << 32 | lists
            share = elapsed_share(history, cut, model.horizon)
            parts.append(
                {
                    "predicted": 1 - expit(-odds[listed]) ** share,
                    "happened": np.isin(pairs[listed], sources << 32 | targets),
                    "weights": np.full(listed.sum(), len(group) / max(len(chosen), 1)),
                }
            )
    rows = _joined(parts)
    if not len(rows["weights"]):
        return None
    totals = {"predicted": rows["weights"] @ rows["predicted"], "actual": rows["weights"] @ rows["happened"]}
    return {name: float(total) for name, total in totals.items()} | {"calibration": _calibration(**rows)}


def _joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

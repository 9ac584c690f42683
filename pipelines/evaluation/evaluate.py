"""Judge a model and the baselines on the same events, under the same policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..clock import Clock
from ..errors import InputError
from ..events import Events
from ..graph import EventLog
from ..models.embedding import EmbeddingModel
from ..recommending import Eligibility, Policy, Recommender, Scorer
from ..recommending.intake import selected
from ..recommending.lists import retrieves
from ..training.abilities import ExplainsScores, PredictsTimes
from .ablation import WithoutEmbeddings, gain
from .baselines import baselines
from .forecasts import forecast_metrics, judge_forecasts
from .horizon import cut_offs, judge_horizon
from .next_event import judge_next_event
from .retrieval import judge_retrieval
from .scores import MODEL, Judgement, sample_size

if TYPE_CHECKING:
    from ..training.model import Model

NAMED_LISTS_JUDGED = 1500  # of each


@dataclass(frozen=True, repr=False)
class Evaluation:
    next_event: Judgement
    horizon: Judgement | None  # None when the horizon is 0
    own_measures: dict[str, dict[str, float]]
    retrieval: dict[str, Any] | None  # None when every target is ranked
    signals: dict[str, list[dict[str, Any]]]
    embeddings: dict[str, dict[str, Any]]  # by headline metric, what they add to the pair's history
    forecasts: dict[str, Any] | None
    lists: dict[str, Judgement | None]  # the named ones; None for one that no event was eligible for
    horizon_ticks: int
    clock: Clock

    @cached_property
    def _by_scorer(self) -> dict[str, dict[str, float]]:
        ahead = self.horizon.metrics() if self.horizon else {}
        return {name: metrics | ahead.get(name, {}) for name, metrics in self.next_event.metrics().items()}

    @property
    def metrics(self) -> dict[str, float]:
        retrieved = {
            f"retrieval_{name}": self.retrieval[name] for name in ("recall", "mrr_kept") if self.retrieval
        }
        forecast = forecast_metrics(self.forecasts) if self.forecasts else {}
        without = {f"{metric}_without_embeddings": own["without"] for metric, own in self.embeddings.items()}
        return self._by_scorer[MODEL] | self.own_measures.get(MODEL, {}) | retrieved | forecast | without

    @property
    def baselines(self) -> dict[str, dict[str, float]]:
        return {name: metrics for name, metrics in self._by_scorer.items() if name != MODEL}

    def summary(self) -> dict[str, Any]:
        """Everything a report shows, as plain JSON values."""
        length = {"length": self.clock.spoken(self.horizon_ticks)}
        return {
            "next_event": self.next_event.summary(self.clock),
            "horizon": self.horizon and self.horizon.summary(self.clock) | length,
            "own_measures": self.own_measures,
            "retrieval": self.retrieval,
            "signals": self.signals,
            "embeddings": self.embeddings,
            "forecasts": self.forecasts,
            "lists": {name: judged and judged.summary(self.clock) for name, judged in self.lists.items()},
        }

    def __repr__(self) -> str:
        return f"Evaluation(metrics={self.metrics}, baselines={self.baselines})"


def evaluate(model: Recommender, events: Events, sample: int | None = None) -> Evaluation:
    """Judge a copy of the model, and the baselines, on later events; `sample` is how many of them to rank."""
    if sample is not None and sample < 1:
        raise InputError(f"sample={sample} is not allowed. Judge at least one event.")
    events = selected(events, *model.model.settings.selection)
    judged, observed = model.copy(), model.model.history.log
    first = events.table["time"][0].as_py() if len(events) else np.iinfo(np.int64).max
    if first >= max(model.newest, model.model.schema.trained_until):
        judged.observe(events)
        if not _repeats_at(judged.model.history.log, len(observed), model.model.schema.trained_until):
            start = max(len(observed), unseen_start(judged.model))
            return evaluate_from(judged.model, judged.eligibility, start, sample)
    raise InputError(
        "Some of these events are older than the newest the model has observed, or among those that it learned from. "
        "Evaluate on later events only; Events.split divides a log at a time."
    )


def _repeats_at(log: EventLog, observed: int, time: int) -> bool:
    """Whether there are events at this time after the first `observed`, and each equals one of those."""
    start, stop = log.position([time, time + 1])
    given, learned = (
        log[first:last].pair_keys(False) for first, last in ((observed, stop), (start, observed))
    )
    return len(given) > 0 and bool(np.isin(given, learned).all())


def unseen_start(model: "Model") -> int:
    """Where the events begin that neither training nor early stopping saw."""
    return int(model.history.log.position(model.schema.trained_until + 1))


def evaluate_from(
    model: "Model",
    rules: Eligibility,
    start: int,
    sample: int | None = None,
    others: Mapping[str, Scorer] | None = None,
) -> Evaluation:
    """Judge the events of the model's history from `start` on. `others` join the baselines."""
    history, schema = model.history, model.schema
    policy = Policy.of(model, rules)
    scorers: dict[str, Scorer] = {MODEL: model, **baselines(history, schema, model.horizon), **(others or {})}
    model.bookmark(start)
    # The seed is fixed so that every model is judged on the same sample.
    judged = judge_next_event(scorers, policy, start, sample, np.random.default_rng(0))
    if judged is None:
        raise InputError(
            "No event is left to evaluate: none meets the goal and could be recommended under allow_self, "
            "allow_seen, allow and block. Relax those settings, or give more events."
        )
    next_event, slots = judged
    period = model.horizon or schema.default_horizon
    cuts = cut_offs(history.log.time[start:], period)

    def judge_lists(those: Mapping[str, Scorer], under: Policy, most: int | None) -> Judgement | None:
        return judge_horizon(those, under, cuts, period, most, np.random.default_rng(0))

    horizon = judge_lists(scorers, policy, sample) if model.horizon else None
    fewer, embeddings = min(sample_size(sample, policy), NAMED_LISTS_JUDGED), {}
    if isinstance(model, EmbeddingModel) and model.pair_term:
        alone = {MODEL: WithoutEmbeddings(model)}
        again = judge_next_event(alone, policy, start, sample, np.random.default_rng(0))
        pairs = [(next_event, again and again[0]), (horizon, horizon and judge_lists(alone, policy, sample))]
        embeddings = {whole.headline: gain(whole, without) for whole, without in pairs if whole and without}
    retrieval = None
    if retrieves(model, policy, len(history)):
        retrieval = judge_retrieval(model, policy, slots, next_event.scores.values[MODEL]["mrr"])
    return Evaluation(
        next_event,
        horizon,
        own_measures=model.time_errors(slots) if isinstance(model, PredictsTimes) else {},
        retrieval=retrieval,
        signals=model.signal_shares(start) if isinstance(model, ExplainsScores) else {},
        embeddings=embeddings,
        forecasts=judge_forecasts(model, policy, cuts) if model.heads.forecaster else None,
        lists={
            name: judge_lists(scorers, policy.narrowed(own, schema.clock), fewer)
            for name, own in rules.lists.items()
        },
        horizon_ticks=model.horizon,
        clock=schema.clock,
    )

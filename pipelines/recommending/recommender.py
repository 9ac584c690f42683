"""The model that `fit` returns and `load` opens."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from numbers import Integral
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import pyarrow as pa

from ..clock import require_span
from ..errors import InputError, SettingsError
from ..events import Events
from ..graph import UNKNOWN
from ..graph.vocabulary import SOURCE, TARGET
from ..ids import as_ids
from ..settings import refuse_unknown
from ..training import Training
from ..training.abilities import HasSnapshots, PredictsTimes
from ..training.model import Model
from ..training.settings import Filter
from . import answers
from .answers import Asked
from .audiences import audiences
from .baskets import MOST_PICKS, having_picked
from .eligibility import Eligibility
from .filters import parse_filter, passing
from .intake import replace_log, take_in
from .lists import SCORES_AT_ONCE
from .policy import Policies, Policy

DEFAULT_K, DEFAULT_AUDIENCE = 10, 100
# The filters that each question takes.
LIST_FILTERS = ("list", "seen", "not_within", "among", "exclude", "targets")
RELATED_FILTERS = ("among", "exclude", "condition")  # `targets` names its first argument
AUDIENCE_FILTERS = ("seen", "not_within", "among", "exclude")


class Recommender:
    """Every `time` is written as in the log, defaults to just after the newest event, and may not precede it."""

    def __init__(self, name: str, model: Model, eligibility: Eligibility, training: Training) -> None:
        self.name = name
        self.model = model
        self.eligibility = eligibility
        self.training = training
        self._lock = RLock()  # questions move the state, too
        self._policies = Policies()

    def __repr__(self) -> str:
        return f"Recommender({self.name}, {len(self.model.history):,} events observed)"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the files of the saved model."""
        from .saved import packed, unpacked

        with self._lock:
            return unpacked, (packed(self), "cpu" if self.model.device.type == "cpu" else "auto")

    def copy(self) -> "Recommender":
        with self._lock:
            return Recommender(self.name, deepcopy(self.model), self.eligibility, self.training)

    @property
    def newest(self) -> int:
        """The time of the newest observed event, in ticks."""
        times = self.model.history.log.time
        return int(times[-1]) if len(times) else self.model.schema.trained_until

    def observe(self, events: Events) -> None:
        """Move the state on; the weights stay."""
        with self._lock:
            take_in(self.model, events)

    def replay(self, events: Events) -> "Recommender":
        """A model with the same weights that has observed exactly these events."""
        replayed = self.blank()
        replayed.observe(events)
        return replayed

    def blank(self) -> "Recommender":
        """A model with the same weights and ids that has observed nothing."""
        with self._lock:
            history = self.model.history
            model = deepcopy(self.model, {id(history): history.with_log(history.log[:0])})
            model.attach(model.history)
            return Recommender(self.name, model, self.eligibility, self.training)

    def forget(self, name: str | int, side: str | None = None) -> None:
        """Remove an id with its events, features and weights: in a bipartite log, on one `side` or on both."""
        refuse_unknown("side", [side or "node"], ("node", "source", "target"))
        with self._lock:
            history, ids = self.model.history, as_ids([name])
            roles = {"source": [SOURCE], "target": [TARGET]}.get(side or "", [SOURCE, TARGET])
            nodes = {int(history.nodes.find(ids, role)[0]) for role in roles} - {UNKNOWN}
            if side != "source" or not history.nodes.bipartite:
                self.eligibility = self.eligibility.without(ids[0], history.nodes)
            for role in roles:
                side_name = ("source", "target")[role] if history.nodes.bipartite else "node"
                history.directory = history.directory.without(
                    history.nodes.as_stored(ids, role)[0], side_name
                )
            for node in nodes:
                history.nodes.erase(node)
                history.node_features[node] = 0
                history.catalogue = history.catalogue.without(node)
                self.model.erase(node)
            replace_log(
                self.model, history.log[np.flatnonzero(~np.isin(history.log.ends, list(nodes)).any(1))]
            )

    def knows(self, ids: Any, side: str = "source") -> np.ndarray:
        """Whether each id has an observed event. `side` matters only in a bipartite log."""
        refuse_unknown("side", [side], ("node", "source", "target"))
        with self._lock:
            history = self.model.history
            nodes = history.nodes.find(as_ids(ids), TARGET if side == "target" else SOURCE)
            return history.is_known(nodes, len(history))

    def score(self, sources: Any, targets: Any, time: Any = None, horizon: Any = 0) -> np.ndarray:
        """One number for each pair: higher is likelier next or, with the model's `horizon`, within that.

        A single source or target pairs with all the others.
        """
        with self._lock:
            (left, right), ahead = self._pairs(sources, targets), self._looks_ahead(horizon or 0)
            return self.model.score(left, right[:, None], np.full(len(left), self._ticks(time)), ahead)[:, 0]

    def predict_time(self, sources: Any, targets: Any) -> np.ndarray:
        """When each pair is expected to meet, if that is the next thing either node does. Paired as in `score`.

        The times follow the newest observed event: ISO text on a calendar, or else numbers in the log's unit.
        """
        with self._lock:
            if not isinstance(self.model, PredictsTimes):
                raise SettingsError(
                    f"{type(self.model).__name__} does not predict times. Fit with model='dyrep'."
                )
            left, right = self._pairs(sources, targets)
            waits = self.model.waits(left, right, np.full(len(left), self._ticks(None)))
            return np.array([self.model.schema.clock.written(self.newest + int(wait)) for wait in waits])

    def recommend(
        self,
        sources: Any = None,
        k: int | None = None,
        time: Any = None,
        horizon: Any = None,
        reasons: bool = False,
        *,
        basket: Any = None,
        **filters: Any,
    ) -> pa.Table:
        """The top `k` for some sources, or all: for the model's horizon or, with `horizon=0`, for the next event.

        With a `basket`, it is one list for someone who has just picked those targets, by default for the next event.
        """
        with self._lock:
            model, history, ticks = self.model, self.model.history, self._ticks(time)
            policy, named = self._policy(filters, LIST_FILTERS), filters.get("list")
            k = _length(k, (named and self.eligibility.named(named).k) or DEFAULT_K)
            ahead = self._looks_ahead(0 if horizon is None and basket is not None else horizon)
            if basket is None:
                asked = self._sources(sources)
                lists = answers.ranked(model, policy, asked.nodes, ticks, k, ahead, reasons)
                return answers.recommendations(history, asked, lists)
            asked, picks = self._shopper(sources), self._picks(basket)
            policy = policy if policy.seen_filter in ("any", "only") else policy.excluding(picks)
            with having_picked(model, asked.nodes[0], picks, max(ticks, self.newest + 1)) as (node, after):
                lists = answers.ranked(model, policy, np.array([node], np.int32), after, k, ahead, reasons)
            table = answers.recommendations(history, asked, lists)
            return table.append_column("picks_known", pa.array(np.full(len(table), len(picks), np.int32)))

    def related(self, targets: Any = None, k: int = DEFAULT_K, **filters: Any) -> pa.Table:
        """The `k` targets that go best with each of these, or with every eligible one."""
        with self._lock:
            refuse_unknown("filter", filters, RELATED_FILTERS)
            filters["targets"] = filters.pop("condition", None)
            history, policy = self.model.history, self._policy(filters, LIST_FILTERS)
            if targets is None:
                asked = Asked.numbered(history, self.eligible_targets())
            else:
                asked = Asked.of(history, targets, TARGET)
            return answers.related_targets(self.model, policy, asked, _length(k, DEFAULT_K))

    def audience(self, targets: Any, k: int = DEFAULT_AUDIENCE, time: Any = None, **filters: Any) -> pa.Table:
        """The `k` sources likeliest to pick each target within the horizon. `among` and `exclude` name sources."""
        with self._lock:
            [table] = (each for each in self.audience_in_steps(targets, k, time, filters) if each is not None)
            return table

    def audience_in_steps(
        self, targets: Any, k: int | None, time: Any, filters: Mapping[str, Any], step: int = SCORES_AT_ONCE
    ) -> Iterator[pa.Table | None]:
        """None after every `step` pairs, so that a server can answer others in between; and then the table."""
        model, history = self.model, self.model.history
        if not model.heads.chance:
            raise SettingsError(f"This model cannot rank sources. {self._why_no_probabilities()}")
        given, asked = parse_filter(filters, AUDIENCE_FILTERS), Asked.of(history, targets, TARGET)
        policy = self._policies.get(
            model, self.eligibility, Filter(seen=given.seen, not_within=given.not_within)
        )
        among = np.zeros(len(history.nodes), bool)
        among[history.known_sources(len(history))] = True
        among &= passing(history.nodes, SOURCE, given.among, given.exclude)
        found, k = [], _length(k, DEFAULT_AUDIENCE)
        for audience in audiences(model, policy, among, asked.nodes, self._ticks(time), k, step):
            found += [audience] if audience else []
            yield None
        yield answers.audience_table(model, asked, found)

    def forecast(self, sources: Any = None, time: Any = None) -> pa.Table:
        """For some sources, or all: the chance of a goal event within the horizon, and how much to expect."""
        with self._lock:
            if not self.model.heads.forecaster:
                raise SettingsError(f"This model has no forecasts. {self._why_no_probabilities()}")
            return answers.forecasts(self.model, self._sources(sources), self._ticks(time))

    def eligible_targets(self) -> np.ndarray:
        with self._lock:
            return self._policy({}, ()).targets(len(self.model.history))

    def embed(self, nodes: Any = None, time: Any = None) -> pa.Table:
        """The embedding of every observed node and every target in the catalogue, or of those among `nodes`."""
        with self._lock:
            return self.embed_asked(self._observed(nodes), time)

    def embed_asked(self, asked: Asked, time: Any = None) -> pa.Table:
        with self._lock:
            vectors = self.model.embed(np.append(asked.nodes, UNKNOWN), self._ticks(time))
            return answers.embeddings(self.model.history, asked, vectors[:-1])

    def embed_steps(self, nodes: Any = None) -> pa.Table:
        """As `embed`, at each of a snapshot model's latest steps, with the time of the last event up to it."""
        with self._lock:
            if not isinstance(self.model, HasSnapshots):
                raise SettingsError(
                    f"{type(self.model).__name__} has no snapshots. Use embed, or fit with model='dysat'."
                )
            (ids, known), history = self._observed(nodes), self.model.history
            stops, vectors = self.model.embed_steps(np.append(known, UNKNOWN))
            rows, steps = np.indices(vectors.shape[:2])[:, :-1].reshape(2, -1)
            times = pa.array([self.model.schema.clock.written(time) for time in history.log.time[stops - 1]])
            asked = Asked(ids.take(rows), known[rows])
            return answers.embeddings(
                history, asked, vectors[rows, steps], step=steps, time=times.take(steps)
            )

    def save(self, folder: str | PathLike[str]) -> None:
        from .saved import save

        with self._lock:
            save(self, Path(folder))

    def _policy(self, filters: Mapping[str, Any], allowed: tuple[str, ...]) -> Policy:
        own = parse_filter(filters, allowed)
        named = [] if filters.get("list") is None else [self.eligibility.named(filters["list"])]
        return self._policies.get(self.model, self.eligibility, *named, own)

    def _sources(self, ids: Any) -> Asked:
        history = self.model.history
        if ids is None:
            return Asked.numbered(history, history.known_sources(len(history)))
        return Asked.of(history, ids, SOURCE)

    def _shopper(self, ids: Any) -> Asked:
        asked = Asked.numbered(self.model.history, np.array([UNKNOWN])) if ids is None else self._sources(ids)
        if len(asked.nodes) != 1:
            raise InputError(f"A basket is for one source or for none, but there are {len(asked.nodes)}.")
        return asked

    def _picks(self, basket: Any) -> np.ndarray:
        if len(ids := as_ids(basket)) > MOST_PICKS:
            raise InputError(f"The basket has {len(ids):,} ids, and the limit is {MOST_PICKS:,}.")
        picks = self.model.history.nodes.find(ids, TARGET)
        return picks[picks != UNKNOWN]

    def _why_no_probabilities(self) -> str:
        if not self.model.horizon:
            return "It was fitted with horizon=0. Fit it with a horizon."
        if self.model.heads.forecaster:
            return "Its scores do not compare across sources. Fit it with pair_history=true."
        return "Its log was no longer than the horizon, or an earlier release trained it. Train it again."

    def _observed(self, ids: Any) -> Asked:
        """The observed nodes among `ids`, or all, in ascending order: once for each spelling."""
        history = self.model.history
        if ids is None:
            return Asked.numbered(history, self.model.embeddable())
        names = list(dict.fromkeys(as_ids(ids)))
        sides = (SOURCE, TARGET) if history.nodes.bipartite else (SOURCE,)
        nodes = np.concatenate([history.nodes.find(names, side) for side in sides])
        rows = np.argsort(nodes, kind="stable")
        rows = rows[self.model.can_embed(nodes[rows])]
        return Asked(pa.array(names * len(sides), pa.string()).take(rows), nodes[rows])

    def _pairs(self, sources: Any, targets: Any) -> tuple[np.ndarray, ...]:
        nodes = self.model.history.nodes
        left, right = nodes.find(as_ids(sources), SOURCE), nodes.find(as_ids(targets), TARGET)
        if len(left) != len(right) and 1 not in (len(left), len(right)):
            raise InputError(
                f"There are {len(left)} sources and {len(right)} targets. Give one target for each source."
            )
        return tuple(side.copy() for side in np.broadcast_arrays(left, right))

    def _ticks(self, time: Any) -> int:
        clock = self.model.schema.clock
        if time is None:
            return self.newest + 1
        if (ticks := clock.ticks(time)) < self.newest:
            raise InputError(
                f"The time {time!r} is before the newest observed event, at {clock.written(self.newest)}. "
                "Give that time or a later one, or leave it out."
            )
        require_span(min(self.model.history.log.time[:1], default=ticks), ticks)
        return ticks

    def _looks_ahead(self, horizon: Any) -> bool:
        clock, own = self.model.schema.clock, self.model.horizon
        ticks = own if horizon is None else clock.duration(horizon)
        if ticks not in (0, own):
            raise SettingsError(
                f"This model was trained for a horizon of {clock.spoken(own)}. "
                f"Ask for that or for 0, or fit again with horizon={horizon!r}."
            )
        return ticks > 0


def _length(k: Any, default: int) -> int:
    if k is not None and (isinstance(k, bool) or not isinstance(k, Integral) or k < 1):
        raise InputError(f"k={k!r} is not allowed. Ask for a whole number of rows, at least 1.")
    return int(k or default)

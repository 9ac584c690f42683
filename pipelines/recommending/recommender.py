"""The model that `fit` returns and `load` opens."""

from copy import deepcopy
from numbers import Integral
from operator import is_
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
from ..training.model import Model
from .eligibility import Eligibility, Policy
from .intake import replace_log, take_in
from .lists import top_k
from .reasons import explain


class Recommender:
    """Every `time` is written as in the log, defaults to just after the newest event, and may not precede it."""

    def __init__(self, name: str, model: Model, eligibility: Eligibility, training: Training) -> None:
        self.name = name
        self.model = model
        self.eligibility = eligibility
        self.training = training
        self._lock = RLock()  # questions move the state, too
        self._last_policy: tuple[Policy, tuple[object, ...], int] | None = None  # with what it was made from

    def __repr__(self) -> str:
        return f"Recommender({self.name}, {len(self.model.history):,} events observed)"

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

    def score(self, sources: Any, targets: Any, time: Any = None) -> np.ndarray:
        """One number for each pair; higher is likelier next. A single source or target pairs with all the others."""
        with self._lock:
            left, right = self._pairs(sources, targets)
            return self.model.score(left, right[:, None], np.full(len(left), self._ticks(time)))[:, 0]

    def predict_time(self, sources: Any, targets: Any) -> np.ndarray:
        """When each pair is expected to meet, if that is the next thing either node does. Paired as in `score`.

        The times follow the newest observed event: ISO text on a calendar, or else numbers in the log's unit.
        """
        with self._lock:
            left, right = self._pairs(sources, targets)
            waits = self.model.waits(left, right, np.full(len(left), self._ticks(None)))
            return np.array([self.model.schema.clock.written(self.newest + int(wait)) for wait in waits])

    def recommend(
        self, sources: Any = None, k: int = 10, time: Any = None, horizon: Any = None, reasons: bool = False
    ) -> pa.Table:
        """The top `k` for some sources, or all: for the model's horizon or, with `horizon=0`, for the next event.

        `source` is spelled as it was asked for, and `known` is false where it has no observed event.
        """
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k={k!r} is not allowed. Ask for a whole number of targets, at least 1.")
        with self._lock:
            model, history, ticks = self.model, self.model.history, self._ticks(time)
            if sources is None:
                nodes = history.known_sources(len(history))
                names = history.nodes.decode(nodes)
            else:
                ids = list(dict.fromkeys(as_ids(sources)))
                nodes, names = history.nodes.find(ids, SOURCE), pa.array(ids, pa.string())
            targets, scores = top_k(model, self._policy(), nodes, ticks, int(k), self._looks_ahead(horizon))
            rows, ranks = np.nonzero(targets != UNKNOWN)
            columns = {
                "source": names.take(rows),
                "rank": (ranks + 1).astype(np.int32),
                "target": history.nodes.decode(targets[rows, ranks]),
                "score": scores[rows, ranks],
            }
            if reasons:
                columns["reason"] = pa.array(explain(model, nodes, targets, ticks), pa.string())
            return pa.table(columns | {"known": history.is_known(nodes, len(history))[rows]})

    def embed(self, nodes: Any = None, time: Any = None) -> pa.Table:
        """The embedding of every observed node and every target in the catalogue, or of those among `nodes`."""
        with self._lock:
            known, names = self._observed(nodes)
            return self.embed_numbered(known, time).set_column(0, "node", names)

    def embed_numbered(self, nodes: np.ndarray, time: Any = None) -> pa.Table:
        with self._lock:
            vectors = self.model.embed(np.append(nodes, UNKNOWN), self._ticks(time))
            return self._embeddings(nodes, vectors[:-1])

    def embed_steps(self, nodes: Any = None) -> pa.Table:
        """As `embed`, at each of a snapshot model's latest steps, with the time of the last event up to it."""
        with self._lock:
            (known, names), clock = self._observed(nodes), self.model.schema.clock
            stops, vectors = self.model.embed_steps(np.append(known, UNKNOWN))
            rows, steps = np.indices(vectors.shape[:2])[:, :-1].reshape(2, -1)
            times = pa.array([clock.written(time) for time in self.model.history.log.time[stops - 1]])
            table = self._embeddings(known[rows], vectors[rows, steps], step=steps, time=times.take(steps))
            return table.set_column(0, "node", names.take(rows))

    def save(self, folder: str | PathLike[str]) -> None:
        from .saved import save

        with self._lock:
            save(self, Path(folder))

    def _policy(self) -> Policy:
        """Kept while nothing changes, so that a request does not look up long lists again."""
        history = self.model.history
        inputs = self.eligibility, history, history.catalogue
        if self._last_policy:
            policy, made_from, events = self._last_policy
            if events == len(history) and all(map(is_, inputs, made_from)):
                return policy
        self._last_policy = Policy.of(self.model, self.eligibility), inputs, len(history)
        return self._last_policy[0]

    def _observed(self, ids: Any) -> tuple[np.ndarray, pa.Array]:
        """The observed nodes among `ids`, or all, in ascending order: once for each spelling, and with it."""
        history = self.model.history
        if ids is None:
            nodes = self.model.embeddable()
            return nodes, history.nodes.decode(nodes)
        names = list(dict.fromkeys(as_ids(ids)))
        sides = (SOURCE, TARGET) if history.nodes.bipartite else (SOURCE,)
        nodes = np.concatenate([history.nodes.find(names, side) for side in sides])
        rows = np.argsort(nodes, kind="stable")
        rows = rows[self.model.can_embed(nodes[rows])]
        return nodes[rows], pa.array(names * len(sides), pa.string()).take(rows)

    def _embeddings(self, nodes: np.ndarray, vectors: np.ndarray, **columns: Any) -> pa.Table:
        names = self.model.history.nodes
        embedding = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return pa.table(
            {"node": names.decode(nodes), "side": names.side_names(nodes), **columns, "embedding": embedding}
        )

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

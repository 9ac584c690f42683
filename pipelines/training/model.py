"""The contract that every model meets, in node numbers and ticks."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ..cores import on_all_cores
from ..forecasting import Heads
from ..graph import UNKNOWN, Dataset, EventLog, History, NegativeSampler, Schema
from ..graph.arrays import slices
from ..metrics import average_precision
from .settings import MOST_CANDIDATES, ModelSettings
from .sieve import Sieve, Tier
from .transfer import Mirror, upload

if TYPE_CHECKING:
    from ..signals import Signals

VALIDATION_EVENTS = 10_000
SHORTLISTS_AT_ONCE = 128
FEWER_EVENTS = "keep fewer events with `where`, such as only the latest months"
FEWER_DIMENSIONS = "lower `dimensions`"
WEIGHT_COPIES = 4  # the weights, the best so far, and Adam's two moments
TRAINING_TO_VALIDATION = 5


class Model(nn.Module, ABC):
    """Weights, a history, and state that follows from those two alone.

    An answer for time t uses only the events of `history` strictly before t, though the history may go on
    past t and may grow between calls. Times within a call ascend; calls cost least in order of time.
    """

    settings_type: ClassVar[type[ModelSettings]]
    rate_strength: ClassVar[float] = (
        1.0  # how much the source's own rate counts in a score for the next event
    )
    history: History
    sieve: Sieve | None

    def __init__(self, settings: ModelSettings, schema: Schema) -> None:
        super().__init__()
        self.settings = settings
        self.schema = schema
        self.horizon = settings.horizon_ticks(schema)
        self.heads = Heads(schema, self.horizon)
        self.sieve = None
        self.register_load_state_dict_pre_hook(Model._build_sieve)
        self._on_device = nn.Buffer(torch.empty(0), persistent=False)

    @abstractmethod
    def objective(self, train_stop: int, rng: np.random.Generator) -> "Objective":
        """Set up training on the history's first `train_stop` events; the rest are for validation."""

    def held_out(self, dataset: Dataset, epochs: int, rng: np.random.Generator) -> tuple["Model", int | None]:
        """After training for `epochs`: a model like this one, for the heads to learn from.

        It scores the training events from the given position on no better than new ones. None means nowhere.
        """
        return self, None

    @property
    def tasks(self) -> tuple[str, ...]:
        return ("next_event", "horizon") if self.horizon else ("next_event",)

    @abstractmethod
    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        """[Q, C] scores of `targets` [Q, C] for the next event or, `ahead`, for the horizon from `times` [Q]."""

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray:
        """[Q, C] scores of the same `targets` [C] for every source."""
        return self.score(sources, np.tile(targets, (len(sources), 1)), np.full(len(sources), time), ahead)

    @abstractmethod
    def embed(self, nodes: np.ndarray, time: int) -> np.ndarray: ...

    def shortlist(
        self, sources: np.ndarray, time: Any, among: np.ndarray, repeats: bool, k: int, ahead: bool
    ) -> np.ndarray:
        """[Q, any] candidates for lists of `k`, as in `Signals.candidates`: ascending, padding first.

        `time` is one for all sources, or one for each.
        """
        times, count = np.full(len(sources), time), max(self.settings.candidates, min(2 * k, MOST_CANDIDATES))
        favourites = self.favourites(sources, times)

        def shortlist(part: slice) -> np.ndarray:
            rules = count, favourites[part], repeats, among
            return np.sort(self.signals.candidates(sources[part], times[part], *rules))

        return np.concatenate(
            on_all_cores(shortlist, slices(len(sources), SHORTLISTS_AT_ONCE), np.ndim(time) == 0)
        )

    def sifted(self, sources: np.ndarray, time: int, among: np.ndarray, k: int) -> np.ndarray:
        """As `shortlist`, but only those that its sieve lets through."""
        sieve, times = self.sieve, np.full(len(sources), time)
        assert sieve
        favourites = self.favourites(sources, times) if sieve.searches else None
        count, repeats, width = int(sieve.candidates), bool(sieve.repeats), sieve.width(k)

        def sifted(part: slice) -> np.ndarray:
            rules = count, None if favourites is None else favourites[part], repeats, among
            candidates, evidence = self.signals.evidence(sources[part], times[part], *rules)
            return np.sort(np.take_along_axis(candidates, sieve.best(candidates, evidence, width), 1))

        return np.concatenate(on_all_cores(sifted, slices(len(sources), SHORTLISTS_AT_ONCE)))

    def _build_sieve(self, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
        if self.sieve is None and (mean := weights.get(f"{prefix}sieve.mean")) is not None:
            self.sieve = Sieve(len(mean), Tier(0, False), 0, False).to(self.device)

    @property
    def answers_in_threads(self) -> bool:
        """Whether threads may share questions about the time that was last asked about."""
        return False

    def favourites(self, sources: np.ndarray, times: np.ndarray) -> np.ndarray:
        """[Q, any] targets that score best, the best first, from a model that can find them without scoring all."""
        return np.zeros((len(sources), 0), np.int32)

    @property
    def reads_catalogue(self) -> bool:
        """Whether it has learned what to make of a target that is in the node table and has no event."""
        return False

    def catalogue_targets(self) -> np.ndarray:
        """The targets that are candidates even before their first event, ascending."""
        return self.history.catalogue_targets() if self.reads_catalogue else np.empty(0, np.int32)

    def can_embed(self, nodes: np.ndarray) -> np.ndarray:
        return self.history.is_known(nodes, len(self.history)) | np.isin(nodes, self.catalogue_targets())

    def embeddable(self) -> np.ndarray:
        return np.flatnonzero(self.can_embed(np.arange(len(self.history.nodes)))).astype(np.int32)

    @property
    def feature_names(self) -> list[str] | None:
        """Of its inputs, where a later release may add to them. They are saved with the weights."""
        return None

    def load_saved(self, weights: dict[str, Tensor], feature_names: list[str] | None) -> None:
        self.load_state_dict(weights)

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take an earlier model's weights, where they fit."""
        own = self.state_dict()
        fitting = {
            name: value for name, value in weights.items() if name in own and own[name].shape == value.shape
        }
        self.load_state_dict(fitting, strict=False)

    def take_prepared(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take what the settings' `preparation` made of the training events."""

    @cached_property
    def signals(self) -> "Signals":
        from ..signals import Signals

        return Signals(self.history, self.schema)

    def attach(self, history: History) -> None:
        self.history = history
        self.__dict__.pop("signals", None)
        self._event_features = Mirror()
        self.reread_nodes()

    def reread_nodes(self) -> None:
        """Drop whatever came from the node features, because some have changed."""
        self._node_features = Mirror()
        if "signals" in self.__dict__:
            self.signals.drop_content()
        self.reset()

    def reset(self) -> None:
        """Drop the state, because the weights or the past have changed."""

    @contextmanager
    def supposing(self, events: EventLog) -> Iterator[None]:
        """Answers count these later events too, as if they had happened. Afterwards they have left no trace."""
        with self.history.supposing(events), self.signals.cursor.restoring(), self.restoring():
            yield

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Afterwards the model's own state is as it was before the history's supposed events."""
        try:
            yield
        finally:
            self._event_features.rewind(self.history.settled)
            self._node_features.rewind(len(self.history.nodes) - 1)  # the last may be a visitor

    def footprint(self, events: int, nodes: int) -> Counter[str]:
        """About how many bytes training takes, by the change that would save them. The weights may be on `meta`."""
        return Counter(
            {FEWER_DIMENSIONS: WEIGHT_COPIES * sum(weights.nbytes for weights in self.parameters())}
        )

    def bookmark(self, position: int) -> None:
        """Questions will return to the time of this event, so keep whatever would be slow to rebuild."""
        self.signals.cursor.bookmark(position)

    def export_state(self) -> dict[str, Tensor]:
        """State that is worth saving, because it is slow to rebuild."""
        return {}

    def import_state(self, state: dict[str, Tensor]) -> None: ...

    def erase(self, node: int) -> None:
        """Blank any weights that belong to this node."""

    def target_sampler(self, stop: int, power: float = 0.0) -> NegativeSampler:
        """A sampler of the nodes that are targets among the first `stop` events."""
        log = self.history.log[:stop]
        return NegativeSampler(log.slot_nodes if self.schema.undirected else log.target, power)

    @property
    def device(self) -> torch.device:
        return self._on_device.device

    def tensor(self, array: np.ndarray) -> Tensor:
        return upload(array, self.device)

    def event_features(self, events: np.ndarray) -> Tensor:
        return self._event_features.rows(self.history.log.features, events, self.device)

    def node_features(self, nodes: np.ndarray) -> Tensor:
        history = self.history
        return self._node_features.rows(history.node_features[: len(history.nodes)], nodes, self.device)

    def trained(self, nodes: np.ndarray) -> np.ndarray:
        """Rows in a table of weights by node: every node that training never saw shares UNKNOWN's."""
        return np.where(nodes < self.schema.trained_nodes, nodes, UNKNOWN)


class Objective(ABC):
    """How a model learns. It holds whatever only training needs, and is dropped afterwards."""

    measure: ClassVar[str] = "AP against random targets"
    anneals: ClassVar[bool] = False  # whether the learning rate warms up, then falls to 0 by the last epoch
    steps: int  # in an epoch

    def __init__(self, model: Model, train_stop: int) -> None:
        self.model = model
        self.train_stop = train_stop
        self.choices: dict[str, str] = {}  # settings that were left open, as a trial has decided them

    @cached_property
    def train_start(self) -> int:
        """An epoch learns from the events from here on: `train_events` of them, up to the last that meets the goal."""
        newest_first = self.model.history.log.goal[: self.train_stop][::-1]
        return max(self.train_stop - int(newest_first.argmax()) - self.model.settings.train_events, 0)

    @cached_property
    def validation_stop(self) -> int:
        """Where `train_events` cuts training short, it cuts validation too."""
        log = self.model.history.log
        if not self.train_start:
            return len(log)
        first = self.train_stop + int(log.goal[self.train_stop :].argmax())
        most = max(self.model.settings.train_events // TRAINING_TO_VALIDATION, VALIDATION_EVENTS)
        return min(first + most, len(log))

    @cached_property
    def _validation_targets(self) -> NegativeSampler:
        return self.model.target_sampler(self.validation_stop)

    @abstractmethod
    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        """One epoch from a blank state. The optimiser takes a step after each loss."""

    def finish(self) -> None:
        """Whatever training must wait until the heads are fitted."""
        return

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.model.parameters(), self.model.settings.learning_rate, fused=True)

    def validate(self, rng: np.random.Generator) -> float:
        """The `measure` on the validation events; higher is better."""
        log = self.model.history.log
        slots = log.queries(
            np.arange(self.train_stop, self.validation_stop), self.model.schema.undirected, rng
        )
        slots = slots[:: len(slots) // VALIDATION_EVENTS + 1]
        targets = np.column_stack(
            [log.slot_nodes[slots ^ 1], self._validation_targets.sample(len(slots), rng)]
        )
        scores = self.model.score(log.slot_nodes[slots], targets, log.time[slots // 2])
        return average_precision(scores[:, 0], scores[:, 1])

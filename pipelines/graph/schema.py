"""What a model is told about a log. Every figure comes from its training events."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..clock import DAY, HOUR, Clock
from ..events import GraphKind

HORIZONS_IN_SPAN = 20
PERIODS = ((7 * DAY, HORIZONS_IN_SPAN), (DAY, 4), (HOUR, 4))  # a nightly table is in use for at least a day


class Scaler(BaseModel):
    """Standardises columns, then tames outliers with asinh."""

    model_config = ConfigDict(frozen=True)

    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scaler":
        if not len(values):
            values = np.zeros((1, values.shape[1]))
        deviation = values.std(0, dtype=np.float64)
        return cls(
            mean=values.mean(0, dtype=np.float64).tolist(), deviation=(deviation + (deviation == 0)).tolist()
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - np.array(self.mean)) / np.array(self.deviation)).astype(np.float32)

    @property
    def width(self) -> int:
        return len(self.mean)


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True)

    graph: GraphKind
    clock: Clock
    trained_nodes: int  # nodes numbered below this, UNKNOWN aside, have a training event
    trained_until: int  # the time of the last event used to train or to stop early
    span: int  # ticks from the first training event to the last
    gap: int  # the typical ticks between two events of one node
    step: int  # the typical ticks between two distinct times
    horizon: int | None = None  # `default_horizon`, once it is settled
    kinds: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()
    event_scaler: Scaler = Scaler()
    node_scaler: Scaler = Scaler()
    text_fields: tuple[str, ...] | None = None  # None in a model of format 1 or 2, which has no catalogue

    @property
    def has_catalogue(self) -> bool:
        return self.text_fields is not None

    @property
    def undirected(self) -> bool:
        return self.graph == "undirected"

    @property
    def bipartite(self) -> bool:
        return self.graph == "bipartite"

    @property
    def default_horizon(self) -> int:
        """The longest calendar period that the span holds often enough."""
        fitting = [period for period, times in PERIODS if self.clock.calendar and period * times <= self.span]
        return self.horizon or max(fitting[0] if fitting else self.span // HORIZONS_IN_SPAN, self.step)

    def has_columns_of(self, other: "Schema") -> bool:
        """Whether both read the same of a log. Weights for other columns are for another task."""
        mine, theirs = (
            (each.graph, bool(each.kinds), each.feature_names, each.node_scaler.width)
            for each in (self, other)
        )
        texts = self.text_fields, other.text_fields
        return mine == theirs and (None in texts or texts[0] == texts[1])

    def one_hot(self, kinds: np.ndarray) -> np.ndarray:
        """[..., kinds] from `EventLog.kind`; all false for a kind that training does not tell apart."""
        return kinds[..., None] == np.arange(1, len(self.kinds) + 1)

    def elapsed(self, ticks: np.ndarray) -> np.ndarray:
        """Durations on a log scale that is free of the log's unit: ln(1 + Δ / (gap / 10))."""
        return np.log1p((ticks * (10 / self.gap)).astype(np.float32))

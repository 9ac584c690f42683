"""A run's events, prepared. Steps pass on the file, and share the one history that is read from it."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

from ..pipelines.graph import Dataset
from ..pipelines.ingest.event_file import EventFile
from ..pipelines.prepare import prepare
from ..pipelines.recommending import Eligibility, Recommender
from ..pipelines.recommending.resuming import resume_state
from ..pipelines.recommending.reuse import bound
from ..pipelines.recommending.saved import describe
from ..pipelines.training.memory import check_event_count
from ..pipelines.training.settings import ModelSettings
from ..storage.events import EventStore
from ..storage.workspace import Workspace


@dataclass(frozen=True)
class Prepared:
    path: Path
    kept_horizon: int | None
    cache: Path
    earlier: Path | None  # a saved model whose numbering of the nodes may still hold
    events: EventFile = field(compare=False)

    @classmethod
    def write(
        cls,
        store: EventStore,
        workspace: Workspace,
        rules: ModelSettings,
        horizon: int | None,
        staged: Path | None = None,
        champion: Path | None = None,
    ) -> "Prepared":
        """The events that the store has, or will have once `staged` is committed."""
        path = workspace.scratch / f"events-{uuid4().hex}.parquet"
        events = store.write_event_file(path, rules.where, rules.goal, rules.value, staged)
        check_event_count(len(events), rules)
        is_alike = champion and describe(champion).schema.graph == events.blank.graph
        return cls(path, horizon, workspace.cache, champion if is_alike else None, events)

    @property
    def dataset(self) -> Dataset:
        """With every event to train on."""
        return _dataset(self)

    def bind(
        self, saved_model: Path, rules: ModelSettings, eligibility: Eligibility | None = None
    ) -> Recommender:
        """The saved weights on these events. Asking again gives the same model, with the state it has built."""
        return _bound(self, saved_model, rules, eligibility or Eligibility.read(rules))


@lru_cache(maxsize=1)
def _dataset(prepared: Prepared) -> Dataset:
    dataset = prepare(prepared.events, prepared.kept_horizon, prepared.earlier)
    dataset.history.cache = prepared.cache
    return dataset


_models: dict[tuple[Prepared, Path], Recommender] = {}


def _bound(
    prepared: Prepared, saved_model: Path, rules: ModelSettings, eligibility: Eligibility
) -> Recommender:
    if (prepared, saved_model) not in _models:
        drop_model()
        _models[prepared, saved_model] = bound(
            saved_model, prepared.dataset, prepared.events, rules, eligibility
        )
        resume_state(_models[prepared, saved_model].model)
    return _models[prepared, saved_model]


def drop_model() -> None:
    _models.clear()


def drop_history() -> None:
    drop_model()
    _dataset.cache_clear()

"""Scores a pair from its features, with one network for the next event and one for the horizon."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from ...graph import UNKNOWN, Dataset, History, Schema
from ...signals.features import NAMED_COLUMNS
from ...signals.logarithm import take_logs
from ...training.model import Model, Objective
from ...training.workers import ALONE, Workers
from ..attention import AttentionEncoder
from .columns import ENCODER_COLUMNS, EncoderScore, input_columns, rearranged, unnamed_columns
from .encoders import earlier_encoder, reaching
from .importance import signal_shares
from .network import Network, scored_in_parts
from .objective import QUERY_SHARE, RankingObjective, examples_by_task
from .settings import ATTENTION, NONE, RankerSettings
from .trial import passes_trial

SCORE_BOUND = 15.0
VALIDATION_QUERIES = 3000


class Ranker(Model):
    settings_type = RankerSettings
    settings: RankerSettings

    def __init__(self, settings: RankerSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.columns = input_columns(schema)
        self.width = len(self.columns)
        self.networks = nn.ModuleDict({task: Network(self.width, settings.hidden) for task in self.tasks})
        self.encoder: Model | None = None
        self.register_load_state_dict_pre_hook(Ranker._build_encoder)

    def network(self, task: str) -> Network:
        return cast(Network, self.networks[task])

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        return self.shared_objective(train_stop, rng, ALONE)

    def shared_objective(self, train_stop: int, rng: np.random.Generator, workers: Workers) -> Objective:
        settings = self.settings
        if settings.encoder != NONE:
            self._share_encoder(workers, train_stop)
        training = examples_by_task(self, 0, train_stop, settings.queries, rng, workers)
        validation = examples_by_task(self, train_stop, len(self.history), VALIDATION_QUERIES, rng, workers)
        objective = RankingObjective(self, train_stop, training, validation, rng, workers)
        if settings.encoder is None:
            objective.choices = {"encoder": ATTENTION if self.encoder else NONE}
        return objective

    def held_out(self, dataset: Dataset, epochs: int, rng: np.random.Generator) -> tuple[Model, int]:
        """Its networks are too small to learn events by heart, but its encoder is not."""
        return self, int(
            self.history.log.position(self.encoder.schema.trained_until + 1)
        ) if self.encoder else 0

    def _share_encoder(self, workers: Workers, train_stop: int) -> None:
        """The first worker trains it for all."""
        if workers.is_first and (self.settings.encoder or passes_trial(self, train_stop)):
            self.use_encoder(earlier_encoder(self, train_stop))
        if workers.size > 1:
            weights = workers.broadcast(self.state_dict())
            self.encoder = None
            self.load_state_dict(weights)
            if self.encoder:
                self.encoder.eval().attach(self.history)

    def footprint(self, events: int, nodes: int) -> Counter[str]:
        settings = self.settings
        queries = min(settings.queries, events) * sum(QUERY_SHARE[task] for task in self.networks)
        own = Counter(
            {
                "lower `queries` or `negatives`": int(2 * self.width * (settings.negatives + 1) * queries),
                "lower `hidden`": super().footprint(events, nodes).total(),
            }
        )
        if settings.encoder == NONE:
            return own
        with torch.device("meta"):
            encoder = settings.encoder_type(settings.for_encoder(), self.schema)
        return own + encoder.footprint(events, nodes)

    @property
    def reads_catalogue(self) -> bool:
        return self.schema.has_catalogue

    @property
    def feature_names(self) -> list[str]:
        return list(self.columns)

    def load_saved(self, weights: dict[str, Tensor], feature_names: list[str] | None) -> None:
        saved = feature_names or unnamed_columns(self.schema, "encoder_reach" in weights)
        self.load_state_dict(rearranged(weights, saved, self.feature_names))

    def use_encoder(self, encoder: Model) -> None:
        self.encoder = encoder
        reach = [encoder.schema.trained_nodes, encoder.schema.trained_until]
        self.encoder_reach = nn.Buffer(torch.tensor(reach, device=self.device))

    def _build_encoder(self, weights: dict[str, Tensor], *_: Any) -> None:
        if self.encoder is None and "encoder_reach" in weights:
            schema = reaching(self.schema, *weights["encoder_reach"].tolist())
            self.use_encoder(self.settings.encoder_type(self.settings.for_encoder(), schema).to(self.device))

    def inputs(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, encoder: Model | None
    ) -> Tensor:
        return self._as_inputs(self._rows(sources, targets, times, encoder))

    def _rows(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, encoder: Model | None
    ) -> np.ndarray:
        rows = self.signals.features(sources, targets, times, len(ENCODER_COLUMNS))
        own = rows[..., self.signals.width :]
        if encoder is None:
            own[:] = 0
        else:
            scores = encoder.score(sources, targets, times)
            knows = (targets < encoder.schema.trained_nodes) & (targets != UNKNOWN)
            group = EncoderScore(np.arcsinh(scores), scores.clip(-SCORE_BOUND, SCORE_BOUND), knows, 1.0)
            for column, values in enumerate(group):
                own[..., column] = values
        return rows

    def _as_inputs(self, rows: np.ndarray) -> Tensor:
        take_logs(rows.reshape(-1, self.width), NAMED_COLUMNS)
        return self.tensor(rows)

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        return self._score(sources, targets, times, ahead)

    def noted_scores(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool, columns: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        columns = [*columns, list(self.columns).index("encoder_bounded_score")]
        notes = np.empty((*targets.shape, len(columns)), np.float32)
        scores = self._score(sources, targets, times, ahead, (columns, notes))
        notes[..., -1] *= isinstance(self.encoder, AttentionEncoder)
        return scores, notes

    def _score(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        times: np.ndarray,
        ahead: bool,
        noting: tuple[list[int], np.ndarray] | None = None,
    ) -> np.ndarray:
        ahead = ahead and self.horizon > 0
        network = self.networks["horizon" if ahead else "next_event"]

        def score(rows: slice, columns: slice) -> Tensor:
            features = self._rows(sources[rows], targets[rows, columns], times[rows], self.encoder)
            if noting:
                noting[1][rows, columns] = features.take(noting[0], 2)
            return network(self._as_inputs(features))

        in_threads = self.answers_in_threads and bool((times == times[:1]).all())
        scores = scored_in_parts(score, targets.shape, in_threads)
        return self.heads.adjusted(self.history, sources, times, scores, ahead)

    def favourites(self, sources: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.encoder.favourites(sources, times) if self.encoder else super().favourites(sources, times)

    @property
    def encoder_has_state(self) -> bool:
        return self.encoder is not None and not isinstance(self.encoder, AttentionEncoder)

    @property
    def answers_in_threads(self) -> bool:
        return not self.encoder_has_state

    def embed(self, nodes: np.ndarray, time: int) -> np.ndarray:
        return (self.encoder or self.signals).embed(nodes, time)

    def signal_shares(self, start: int) -> dict[str, list[dict[str, Any]]]:
        return signal_shares(self, start)

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """The encoder is already trained, and the examples hold its scores."""
        for task in self.networks:
            prefix = f"networks.{task}."
            own = [name for name in weights if name.startswith(prefix)]
            self.network(task).start_from({name.removeprefix(prefix): weights[name] for name in own})

    def reread_nodes(self) -> None:
        super().reread_nodes()
        if self.encoder:
            self.encoder.reread_nodes()

    def attach(self, history: History) -> None:
        if self.encoder:
            self.encoder.attach(history)
        super().attach(history)

    @contextmanager
    def restoring(self) -> Iterator[None]:
        with super().restoring(), self.encoder.restoring() if self.encoder else nullcontext():
            yield

    def bookmark(self, position: int) -> None:
        super().bookmark(position)
        if self.encoder:
            self.encoder.bookmark(position)

    def export_state(self) -> dict[str, Tensor]:
        return self.encoder.export_state() if self.encoder else {}

    def import_state(self, state: dict[str, Tensor]) -> None:
        if self.encoder:
            self.encoder.import_state(state)

    def erase(self, node: int) -> None:
        if self.encoder:
            self.encoder.erase(node)

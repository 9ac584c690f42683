"""Scores a pair from its features, with one network for the next event and one for the horizon."""

from collections import Counter
from itertools import product
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...cores import on_all_cores
from ...errors import InputError
from ...graph import Dataset, History, Schema
from ...graph.arrays import slices
from ...signals.features import NAMED_COLUMNS, signal_of_each_column
from ...training import train
from ...training.model import Model, Objective
from ...training.workers import Workers
from .. import model_class
from .importance import signal_shares
from .objective import QUERY_SHARE, RankingObjective
from .settings import RankerSettings

PAIRS_AT_ONCE = 8192
ENCODER_SHARES = (0.5, 0.6)  # of the training events: where the encoder stops learning, and validating
OUTPUT_SCALE = 4.0  # log-odds span tens, which small weights would be slow to reach


class Network(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.first, self.second = nn.Linear(width, hidden), nn.Linear(hidden, hidden // 2)
        self.output = nn.Linear(hidden // 2, 1)
        nn.init.constant_(self.output.bias, -1.0)

    def calibrate(self, inputs: Tensor) -> None:
        """A feature that never varied in training is ignored, whatever it does later."""
        deviation = inputs.std(0, correction=0)
        self.mean, self.scale = inputs.mean(0), (deviation > 1e-4) / (deviation + 0.1)

    def forward(self, inputs: Tensor) -> Tensor:
        # Standardising the weights instead of the inputs is the same, and far less work.
        weight = self.first.weight * self.scale
        hidden = F.linear(inputs.flatten(0, -2).float(), weight, self.first.bias - weight @ self.mean).relu_()
        return OUTPUT_SCALE * self.output(self.second(hidden).relu_()).view(inputs.shape[:-1])


class Ranker(Model):
    settings_type = RankerSettings
    settings: RankerSettings

    def __init__(self, settings: RankerSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.column_signals = signal_of_each_column(schema) + ["The encoder's score"] * settings.has_encoder
        self.width = len(self.column_signals)
        tasks = ("next_event", "horizon") if self.horizon else ("next_event",)
        self.networks = nn.ModuleDict({task: Network(self.width, settings.hidden) for task in tasks})
        self.encoder: Model | None = None
        if settings.has_encoder:
            # The encoder's trained_nodes and trained_until.
            self.encoder_reach = nn.Buffer(torch.zeros(2, dtype=torch.int64))
            self.register_load_state_dict_pre_hook(Ranker._build_encoder)

    def network(self, task: str) -> Network:
        return cast(Network, self.networks[task])

    def objective(self, train_stop: int, rng: np.random.Generator) -> Objective:
        start = self._train_encoder(train_stop) if self.settings.has_encoder else 0
        return RankingObjective(self, start, train_stop, rng)

    def shared_objective(self, train_stop: int, rng: np.random.Generator, workers: Workers) -> Objective:
        return RankingObjective(self, 0, train_stop, rng, workers)

    def footprint(self, events: int, nodes: int) -> Counter[str]:
        settings = self.settings
        queries = min(settings.queries, events) * sum(QUERY_SHARE[task] for task in self.networks)
        own = Counter(
            {
                "lower `queries` or `negatives`": int(2 * self.width * (settings.negatives + 1) * queries),
                "lower `hidden`": super().footprint(events, nodes).total(),
            }
        )
        if not settings.has_encoder:
            return own
        with torch.device("meta"):
            encoder = model_class(str(settings.encoder))(settings.for_encoder(), self.schema)
        return own + encoder.footprint(events, nodes)

    def _train_encoder(self, train_stop: int) -> int:
        """Its score on its own training events is optimistic, so it takes the earlier ones and the ranker the rest."""
        log = self.history.log
        learned, stop = log.position(log.time[(train_stop * np.array(ENCODER_SHARES)).astype(int)]).tolist()
        if not log.goal[:learned].any() or not log.goal[learned:stop].any():
            raise InputError(
                "The log has too few distinct times to share with an encoder. Leave `encoder` out."
            )
        self.encoder_reach.copy_(torch.tensor([log.ends[:learned].max() + 1, log.time[stop - 1]]))
        dataset = Dataset(self.history, self._encoder_schema(self.encoder_reach), learned, stop)
        self.encoder, _ = train(model_class(str(self.settings.encoder)), self.settings.for_encoder(), dataset)
        self.encoder.attach(self.history)
        return stop

    def _build_encoder(self, weights: dict[str, Tensor], *_: Any) -> None:
        if self.encoder is None:
            schema = self._encoder_schema(weights["encoder_reach"])
            self.encoder = model_class(str(self.settings.encoder))(self.settings.for_encoder(), schema)

    def _encoder_schema(self, reach: Tensor) -> Schema:
        return self.schema.model_copy(
            update=dict(zip(("trained_nodes", "trained_until"), reach.tolist(), strict=True))
        )

    def inputs(self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray) -> Tensor:
        features = self.tensor(self.signals.features(sources, targets, times))
        features[..., :NAMED_COLUMNS].add_(1).log_()
        if self.encoder is None:
            return features
        scores = self.tensor(self.encoder.score(sources, targets, times))
        return torch.cat([features, scores.asinh().unsqueeze(2)], 2)

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        network = self.networks["horizon" if ahead and self.horizon else "next_event"]
        scores = np.empty(targets.shape, np.float32)
        width = targets.shape[1]
        parts = list(
            product(slices(len(sources), max(PAIRS_AT_ONCE // width, 1)), slices(width, PAIRS_AT_ONCE))
        )

        @torch.no_grad()
        def fill(part: tuple[slice, slice]) -> None:
            rows = part[0]
            scores[part] = network(self.inputs(sources[rows], targets[part], times[rows])).cpu().numpy()

        on_all_cores(fill, parts, self.encoder is None and bool((times == times[:1]).all()))
        return scores

    def embed(self, nodes: np.ndarray, time: int) -> np.ndarray:
        return (self.encoder or self.signals).embed(nodes, time)

    def signal_shares(self, start: int) -> dict[str, list[dict[str, Any]]]:
        return signal_shares(self, start)

    def start_from(self, weights: dict[str, Tensor]) -> None:
        # The encoder is already trained, and the examples hold its scores.
        super().start_from({name: value for name, value in weights.items() if name.startswith("networks.")})

    def attach(self, history: History) -> None:
        super().attach(history)
        if self.encoder:
            self.encoder.attach(history)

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

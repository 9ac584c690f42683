"""How DySAT trains: nodes that share a random walk in a snapshot come close at that step."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...graph import NegativeSampler
from ...graph.snapshots import Snapshot
from ..base import Objective
from ..lookups import LookupAdam

if TYPE_CHECKING:
    from .model import DySAT

FEWEST_STEPS = 8  # in an epoch, so that a small log is learned too


def walk_loss(walks: Tensor, negatives: Tensor, together: Tensor, negative_weight: float) -> Tensor:
    """The mean of −log σ(e_u·e_v) over pairs `together` in a walk, plus w_n times that of −log(1 − σ(e_n·e_v))."""
    near = (F.softplus(-(walks @ walks.mT)) * together).sum() / together.sum()
    return near + negative_weight * F.softplus(walks @ negatives.mT).mean()


@dataclass(frozen=True)
class Window:
    """Consecutive snapshots, and the positions that bound them."""

    bounds: list[tuple[int, int]]
    snapshots: list[Snapshot]

    @cached_property
    def starts(self) -> np.ndarray:
        """[2, starts]: the step and the node, for each node with a link in each snapshot."""
        nodes = [snapshot.nodes for snapshot in self.snapshots]
        return np.stack([np.arange(len(nodes)).repeat([len(some) for some in nodes]), np.concatenate(nodes)])

    @cached_property
    def negatives(self) -> list[NegativeSampler]:
        return [NegativeSampler(snapshot.source, 0.75) for snapshot in self.snapshots]


class WalkObjective(Objective):
    """An epoch starts `walks` new walks from each node of each snapshot, `steps` snapshots at a time."""

    model: "DySAT"

    def __init__(self, model: "DySAT", train_stop: int) -> None:
        super().__init__(model, train_stop)
        self.windows: list[Window] = []
        stop = train_stop
        while stop:
            bounds = model.timeline.window(stop, model.settings.steps)
            self.windows.insert(0, Window(bounds, model.snapshots(bounds)))
            stop = bounds[0][0]
        self.steps = sum(map(self._steps_in, self.windows))
        self.random_targets = model.target_sampler(train_stop)

    def optimiser(self) -> torch.optim.Optimizer:
        settings = self.model.settings
        return LookupAdam(self.model, settings.learning_rate, settings.static_learning_rate)

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        for window in filter(self._steps_in, self.windows):
            starts = rng.permutation(np.tile(window.starts, self.model.settings.walks), axis=1)
            for steps, nodes in np.array_split(starts, self._steps_in(window), 1):
                yield self._loss(window, steps, nodes, rng)

    def _steps_in(self, window: Window) -> int:
        settings = self.model.settings
        walks = window.starts.shape[1] * settings.walks
        return min(max(-(-walks // settings.walks_per_step), -(-FEWEST_STEPS // len(self.windows))), walks)

    def _loss(
        self, window: Window, steps: np.ndarray, starts: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        model, settings = self.model, self.model.settings
        drawn = np.empty((len(starts), settings.walk_length + settings.negatives), np.int64)
        for step in np.unique(steps):
            rows = np.flatnonzero(steps == step)
            walks = window.snapshots[step].walks(starts[rows], settings.walk_length, rng)
            drawn[rows] = np.hstack(
                [walks, window.negatives[step].sample((len(rows), settings.negatives), rng)]
            )
        link_steps, links = self._next_links(window, rng)
        on_walks, on_links = self._embeddings(window, (steps, drawn), (link_steps, links))
        walked = drawn[:, : settings.walk_length]
        apart = np.abs(np.subtract.outer(*[np.arange(settings.walk_length)] * 2))
        together = model.tensor((apart <= settings.window) & (walked[:, :, None] != walked[:, None]))
        on_walks, negatives = on_walks.split([settings.walk_length, settings.negatives], 1)
        loss = walk_loss(on_walks, negatives, together, settings.negative_weight)
        return loss + self._link_loss(on_links, link_steps) if len(links) else loss

    def _embeddings(self, window: Window, *groups: tuple[np.ndarray, np.ndarray]) -> list[Tensor]:
        """[rows, columns, d] for each group of steps [rows] and nodes [rows, columns], each computed once."""
        keys = [nodes.astype(np.int64) << 32 | steps[:, None] for steps, nodes in groups]
        distinct, places = np.unique(np.concatenate(keys, axis=None), return_inverse=True)
        embeddings = self.model.at_steps(window.snapshots, distinct >> 32, distinct & 0xFFFFFFFF)
        parts = embeddings.index_select(0, self.model.tensor(places)).split([some.size for some in keys])
        return [part.view(*some.shape, part.shape[1]) for part, some in zip(parts, keys, strict=True)]

    def _next_links(self, window: Window, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Events as [source, target, random target], each with the step before its own."""
        log, stops = self.model.history.log, [stop for _, stop in window.bounds]
        count = self.model.settings.walks_per_step if stops[0] < stops[-1] else 0
        slots = log.queries(rng.integers(stops[0], stops[-1], count), self.model.schema.undirected, rng)
        nodes = [
            log.slot_nodes[slots],
            log.slot_nodes[slots ^ 1],
            self.random_targets.sample(len(slots), rng),
        ]
        return np.searchsorted(stops, slots // 2, "right") - 1, np.column_stack(nodes)

    def _link_loss(self, embeddings: Tensor, steps: np.ndarray) -> Tensor:
        """A softmax of w·(e_u ∘ e_v) over the true target and all the random ones of the same step.

        Without a `forecast_weight` it fits w and leaves the embeddings alone.
        """
        model, weight = self.model, self.model.settings.forecast_weight
        sources, targets, random = (embeddings if weight else embeddings.detach()).unbind(1)
        sources = sources * model.link_weights
        rivals = (sources @ random.T).masked_fill(model.tensor(steps[:, None] != steps), -torch.inf)
        logits = torch.column_stack([(sources * targets).sum(1), rivals])
        return -(weight or 1) * logits.log_softmax(1)[:, 0].mean()

"""How DySAT trains: nodes that share a random walk in a snapshot come close at that step."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...graph import NegativeSampler
from ...graph.snapshots import Sample, Snapshot
from ...training.model import Objective
from ..lookups import LookupAdam

if TYPE_CHECKING:
    from .model import DySAT

FEWEST_STEPS = 8  # in an epoch, so that a small log is learned too
SMALLER_STEPS = 4  # in a large log the walks of a step share few nodes, so each costs more


def walk_loss(walks: Tensor, negatives: Tensor, together: Tensor, negative_weight: float) -> Tensor:
    """The mean of −log σ(e_u·e_v) over pairs `together` in a walk, plus w_n times that of −log(1 − σ(e_n·e_v))."""
    near = (F.softplus(-(walks @ walks.mT)) * together).sum() / together.sum()
    return near + negative_weight * F.softplus(walks @ negatives.mT).mean()


class Window:
    """Consecutive snapshots and the positions that bound them. It is learned from the position `first` on."""

    def __init__(self, model: "DySAT", stop: int, first: int) -> None:
        self.bounds = model.period_index.window(stop, model.settings.steps)
        self.snapshots, self.first = model.snapshots(self.bounds), first
        nodes, self.negatives = {}, {}
        for step, ((start, end), snapshot) in enumerate(zip(self.bounds, self.snapshots, strict=True)):
            if end > first:
                whole = start >= first
                nodes[step] = (snapshot if whole else Snapshot.of(model.history.log[first:end])).nodes
                self.negatives[step] = NegativeSampler(snapshot.source, 0.75)
        # [2, starts]: the step and the node, for each node with a link in each snapshot.
        steps = np.repeat(list(nodes), [len(some) for some in nodes.values()])
        self.starts = np.stack([steps, np.concatenate(list(nodes.values()))])


class WalkObjective(Objective):
    """An epoch starts `walks` new walks from each node of each snapshot, `steps` snapshots at a time.

    On a log of more than `train_events` it samples: walks that start in that many latest events and follow that
    many links in all, and a few neighbours of each node. Neither an epoch nor a step then grows with the log.
    """

    model: "DySAT"

    def __init__(self, model: "DySAT", train_stop: int) -> None:
        super().__init__(model, train_stop)
        settings = model.settings
        self.windows: list[Window] = []
        stop = train_stop
        while stop > self.train_start:
            self.windows.insert(0, Window(model, stop, self.train_start))
            stop = self.windows[0].bounds[0][0]
        self.share, self.walks_per_step = 1.0, settings.walks_per_step
        if self.train_start:
            links = sum(map(self._walks_in, self.windows)) * (settings.walk_length - 1)
            self.share = min(settings.train_events / max(links, 1), 1)
            self.walks_per_step = math.ceil(settings.walks_per_step / SMALLER_STEPS)
        self.steps = sum(map(self._steps_in, self.windows))
        self.random_targets = model.target_sampler(train_stop)

    def optimiser(self) -> torch.optim.Optimizer:
        settings = self.model.settings
        return LookupAdam(self.model, settings.learning_rate, settings.static_learning_rate)

    def losses(self, rng: np.random.Generator) -> Iterator[Tensor]:
        for window in filter(self._steps_in, self.windows):
            starts = rng.permutation(np.tile(window.starts, self.model.settings.walks), axis=1)
            for steps, nodes in np.array_split(
                starts[:, : self._walks_in(window)], self._steps_in(window), 1
            ):
                yield self._loss(window, steps, nodes, rng)

    def _walks_in(self, window: Window) -> int:
        return math.ceil(window.starts.shape[1] * self.model.settings.walks * self.share)

    def _steps_in(self, window: Window) -> int:
        walks = self._walks_in(window)
        return min(max(-(-walks // self.walks_per_step), -(-FEWEST_STEPS // len(self.windows))), walks)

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
        sample = Sample(settings.sampled_neighbours, rng) if self.train_start else None
        on_walks, on_links = self._embeddings(window, sample, (steps, drawn), (link_steps, links))
        walked = drawn[:, : settings.walk_length]
        apart = np.abs(np.subtract.outer(*[np.arange(settings.walk_length)] * 2))
        together = model.tensor((apart <= settings.window) & (walked[:, :, None] != walked[:, None]))
        on_walks, negatives = on_walks.split([settings.walk_length, settings.negatives], 1)
        loss = walk_loss(on_walks, negatives, together, settings.negative_weight)
        return loss + self._link_loss(on_links, link_steps) if len(links) else loss

    def _embeddings(
        self, window: Window, sample: Sample | None, *groups: tuple[np.ndarray, np.ndarray]
    ) -> list[Tensor]:
        """[rows, columns, d] for each group of steps [rows] and nodes [rows, columns], each computed once."""
        keys = [nodes.astype(np.int64) << 32 | steps[:, None] for steps, nodes in groups]
        distinct, places = np.unique(np.concatenate(keys, axis=None), return_inverse=True)
        embeddings = self.model.at_steps(window.snapshots, distinct >> 32, distinct & 0xFFFFFFFF, sample)
        parts = embeddings.index_select(0, self.model.tensor(places)).split([some.size for some in keys])
        return [part.view(*some.shape, part.shape[1]) for part, some in zip(parts, keys, strict=True)]

    def _next_links(self, window: Window, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Events as [source, target, random target], each with the step before its own."""
        log, stops = self.model.history.log, [stop for _, stop in window.bounds]
        first = max(stops[0], window.first)
        count = self.model.settings.walks_per_step if first < stops[-1] else 0
        slots = log.queries(rng.integers(first, stops[-1], count), self.model.schema.undirected, rng)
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
        negatives = (sources @ random.T).masked_fill(model.tensor(steps[:, None] != steps), -torch.inf)
        logits = torch.column_stack([(sources * targets).sum(1), negatives])
        return -(weight or 1) * logits.log_softmax(1)[:, 0].mean()

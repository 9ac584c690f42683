"""TGN against a plain version that follows the equations one node at a time."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.nn import functional as F

import tidegraph
from tests.support import example_events, untrained, vectors, with_columns
from tidegraph.pipelines.clock import DAY
from tidegraph.pipelines.events import Events

SIZE, NEIGHBOURS, BATCH = 6, 3, 8


class PlainTGN:
    def __init__(self, model):
        self.model, self.settings, self.log = model, model.settings, model.history.log
        self.memory, self.cell, self.updated = {}, {}, {}

    def own(self, node):
        return self.memory.get(node, torch.zeros(SIZE))

    def s(self, node):
        signature = self.model.signatures(torch.tensor(node)) if node in self.memory else 0
        return self.own(node) + signature

    def link(self, event, role, ticks):
        kind = [float(self.log.kind[event] == code) for code in (1, 2)]
        e = torch.tensor([*self.log.features[event].tolist(), *kind, float(role)])
        delta = float(np.log1p(10 * ticks / self.model.schema.gap))
        return torch.cat([e, torch.cos(self.model.link.w * delta + self.model.link.b)[len(e) :]])

    def take_in(self, start, stop):
        self.memory, self.cell = (
            {node: row.detach() for node, row in rows.items()} for rows in (self.memory, self.cell)
        )
        inbox = {}
        for event in range(start, stop):
            for role in (0, 1):
                i, j, t = self.log.ends[event, role], self.log.ends[event, 1 - role], self.log.time[event]
                message = torch.cat(
                    [self.s(i), self.s(j), self.link(event, role, t - self.updated.get(i, t))]
                )
                if self.settings.message == "mlp":
                    message = (self.model.message.to_target if role else self.model.message.to_source)(
                        message
                    )
                inbox.setdefault(i, []).append((t, message))
        for i, received in inbox.items():
            messages = torch.stack([message for _, message in received])
            message = messages[-1] if self.settings.aggregator == "last" else messages.mean(0)
            if self.settings.updater == "lstm":
                self.memory[i], self.cell[i] = self.model.updater(
                    message, (self.own(i), self.cell.get(i, torch.zeros(SIZE)))
                )
            else:
                self.memory[i] = self.model.updater(message, self.own(i))
            self.updated[i] = received[-1][0]

    def h(self, i, t, visible, depth):
        if depth == 0:
            h = self.s(i) + self.model.node_input(torch.tensor(self.model.history.node_features[i]))
            if self.settings.embedding != "time":
                return h
            delta = float(np.log1p(10 * (t - self.updated.get(i, t)) / self.model.schema.gap))
            return (1 + delta * self.model.projection) * h
        layer, own = self.model.layers[depth - 1], self.h(i, t, visible, depth - 1)
        ends = [
            (event, role) for event in range(visible) for role in (0, 1) if self.log.ends[event, role] == i
        ]
        inputs = [
            torch.cat(
                [
                    self.h(self.log.ends[event, 1 - role], t, visible, depth - 1),
                    self.link(event, role, t - self.log.time[event]),
                ]
            )
            for event, role in ends[-NEIGHBOURS:]
        ]
        if not inputs:
            gathered = torch.zeros(SIZE)
        elif self.settings.embedding == "sum":
            gathered = sum(layer.w1(row) for row in inputs)
        else:
            gathered = torch.cat([self.head(layer, head, own, torch.stack(inputs)) for head in range(2)])
        return layer.w2(torch.cat([own, gathered.relu()]))

    def head(self, layer, head, own, inputs):
        query = layer.query(own).view(2, -1)[head]
        keys = inputs @ torch.cat([layer.neighbour_key[head], layer.link_key[head]], 1).T
        values = inputs @ torch.cat([layer.neighbour_value[head], layer.link_value[head]])
        return (keys @ query / len(query) ** 0.5).softmax(0) @ values

    def score(self, event, targets, batch_start):
        if self.settings.neighbours_at == "event":
            t = self.log.time[event]
            visible = int((self.log.time < t).sum())
        else:
            t, visible = self.log.time[max(batch_start - 1, 0)], batch_start
        z = [self.h(node, t, visible, len(self.model.layers)) for node in (self.log.source[event], *targets)]
        left, right = self.model.source_input(z[0]), self.model.target_input(torch.stack(z[1:]))
        product = 0 if self.settings.decoder == "mlp" else right @ left / SIZE**0.5
        return self.model.output((left + right).relu())[:, 0] + product


def featured_events():
    events, rng = example_events(60, "directed", resolution=2 * DAY), np.random.default_rng(0)
    events = with_columns(events, features=vectors(rng.normal(size=(60, 2))), kind=rng.choice(["a", "b"], 60))
    nodes = pa.table(
        {"node": list("012345"), "side": ["node"] * 6, "features": vectors(rng.normal(size=(6, 3)))}
    )
    return Events(events.table, events.graph, events.clock, ("x", "y"), nodes)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"neighbours_at": "batch", "learn_time": True, "signatures": False, "decoder": "mlp"},
        {"layers": 2, "message": "mlp", "aggregator": "mean"},
        {"embedding": "sum", "layers": 2, "updater": "lstm", "neighbours_at": "batch"},
        {"embedding": "time", "updater": "rnn", "aggregator": "mean"},
        {"embedding": "identity", "message": "mlp"},
    ],
    ids=str,
)
def test_scores_and_gradients_equal_the_plain_version(settings):
    torch.manual_seed(0)
    sizes = {
        "dimensions": SIZE,
        "time_dimensions": 4,
        "neighbours": NEIGHBOURS,
        "batch_size": BATCH,
        "dropout": 0,
    }
    model = untrained("tgn", featured_events(), **sizes | settings).train()
    if model.projection is not None:
        torch.nn.init.normal_(model.projection)
    plain, log = PlainTGN(model), model.history.log
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    cuts = [0] + [row for row in range(1, 60) if log.time[row] > log.time[row - 1]]
    cuts = [0, *(now for before, now in pairwise(cuts) if now // BATCH > before // BATCH), 60]
    assert len(cuts) > 6
    objective, draws = model.objective(60, np.random.default_rng(0)), np.random.default_rng(1)
    for (start, stop), loss in zip(pairwise(cuts), objective.losses(np.random.default_rng(1)), strict=True):
        batch = log[start:stop]
        targets = np.column_stack([batch.target, objective.negatives.sample(len(batch), draws)])
        scores = torch.stack([plain.score(start + row, own, start) for row, own in enumerate(targets)])
        fast = model.pair_scores(batch.source, targets, batch.time)
        torch.testing.assert_close(fast, scores, rtol=1e-4, atol=1e-5)
        plain_loss = F.binary_cross_entropy_with_logits(scores, torch.tensor([1.0, 0]).expand_as(scores))
        gradients = [
            torch.autograd.grad(each, weights, materialize_grads=True) for each in (loss, plain_loss)
        ]
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)
        plain.take_in(start, stop)


def test_training_learns_the_example():
    events = example_events(3000)
    model = tidegraph.fit(events[:2500], "tgn", pair_history=False, epochs=4, batch_size=100)
    assert tidegraph.evaluate(model, events[2500:], sample=300).metrics["auc"] > 0.7


def test_heads_must_divide_the_dimensions():
    with pytest.raises(tidegraph.SettingsError, match="multiple of heads=3"):
        tidegraph.fit(example_events(100), "tgn", pair_history=False, heads=3)

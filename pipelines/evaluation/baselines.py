"""Simple rules that a model has to beat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..graph import History, Schema

LOOK_BACK = 50_000  # events: of everyone for popularity, and otherwise of the source


@dataclass(frozen=True)
class Question:
    history: History
    schema: Schema
    position: int
    time: int
    lead: int  # how far ahead the answer should hold, in ticks

    def count(self, nodes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(nodes, weights, len(self.history.nodes))


def seen_before(question: Question, source: int) -> np.ndarray:
    """EdgeBank: 1 for a pair that has occurred."""
    partners = question.history.partners_of(source, question.position, question.schema.undirected, LOOK_BACK)
    return question.count(partners) > 0


def latest_partner(question: Question, source: int) -> np.ndarray:
    """Partners in either direction, the most recent first."""
    slots = question.history.slots_of(source, question.position, LOOK_BACK)
    scores = np.zeros(len(question.history.nodes))
    np.maximum.at(scores, question.history.log.slot_nodes[slots ^ 1], 1 / np.arange(1, len(slots) + 1))
    return scores


def personal_frequency(question: Question, source: int) -> np.ndarray:
    """How often the source has chosen each target."""
    log, slots = question.history.log, question.history.slots_of(source, question.position, LOOK_BACK)
    chosen = slots[log.goal[slots // 2] & ((slots % 2 == 0) | question.schema.undirected)]
    return question.count(log.slot_nodes[chosen ^ 1])


def recent_popularity(question: Question, source: int) -> np.ndarray:
    """Everyone's choices, each weighted by (1 + age / lead)⁻²."""
    recent = question.history.log[max(question.position - LOOK_BACK, 0) : question.position]
    weights = recent.goal / (1 + (question.time - recent.time) / question.lead) ** 2
    chosen = question.count(recent.target, weights)
    return chosen + question.count(recent.source, weights) if question.schema.undirected else chosen


RULES = (seen_before, latest_partner, personal_frequency, recent_popularity)


@dataclass(frozen=True)
class Baseline:
    rule: Callable[[Question, int], np.ndarray]
    history: History
    schema: Schema
    horizon: int

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        rows = zip(sources[:, None], targets, times, strict=True)
        return np.concatenate([self.score_all(source, some, time, ahead) for source, some, time in rows])

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray:
        lead = self.horizon if ahead and self.horizon else self.schema.gap
        question = Question(self.history, self.schema, int(self.history.log.position(time)), time, lead)
        if self.rule is recent_popularity:  # the same for every source
            return np.tile(self.rule(question, 0)[targets].astype(np.float32), (len(sources), 1))
        return np.array([self.rule(question, source)[targets] for source in sources], np.float32)


def baselines(history: History, schema: Schema, horizon: int) -> dict[str, Baseline]:
    return {rule.__name__: Baseline(rule, history, schema, horizon) for rule in RULES}

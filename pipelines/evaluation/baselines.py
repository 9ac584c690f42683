"""Simple rules that a model has to beat."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..graph import History, Schema
from ..graph.arrays import distinct

LOOK_BACK = 50_000  # events: of everyone for popularity, and otherwise of the source
SHORTLIST = 200
Votes = tuple[np.ndarray, np.ndarray]  # ascending nodes and their scores; all others score 0


@dataclass(frozen=True)
class Question:
    history: History
    schema: Schema
    position: int
    time: int
    lead: int  # how far ahead the answer should hold, in ticks
    kept: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]  # from one question to the next

    def numbered(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        """The distinct picks of two blocks of LOOK_BACK events, and each pick's place among them."""
        if (key := (block, len(self.history))) not in self.kept:
            log = self.history.log[block * LOOK_BACK : (block + 2) * LOOK_BACK]
            self.kept.clear()
            self.kept[key] = np.unique(
                log.slot_nodes if self.schema.undirected else log.target, return_inverse=True
            )
        return self.kept[key]


def seen_before(question: Question, source: int) -> Votes:
    """EdgeBank: 1 for a pair that has occurred."""
    partners = question.history.partners_of(source, question.position, question.schema.undirected, LOOK_BACK)
    return (nodes := distinct(partners)), np.ones(len(nodes))


def latest_partner(question: Question, source: int) -> Votes:
    """Partners in either direction, the most recent first."""
    slots = question.history.slots_of(source, question.position, LOOK_BACK)
    nodes, ages = np.unique(question.history.log.slot_nodes[slots ^ 1], return_index=True)
    return nodes, 1 / (1 + ages)


def personal_frequency(question: Question, source: int) -> Votes:
    """How often the source has chosen each target."""
    log, slots = question.history.log, question.history.slots_of(source, question.position, LOOK_BACK)
    chosen = slots[log.goal[slots // 2] & ((slots % 2 == 0) | question.schema.undirected)]
    return np.unique(log.slot_nodes[chosen ^ 1], return_counts=True)


def recent_popularity(question: Question, source: int) -> Votes:
    """Everyone's choices, each weighted by (1 + age / lead)⁻²."""
    first, ends = max(question.position - LOOK_BACK, 0), 1 + question.schema.undirected
    recent = question.history.log[first : question.position]
    weights = recent.goal / np.square(1 + (question.time - recent.time) / question.lead)
    nodes, places = question.numbered(first // LOOK_BACK)
    places = places[first % LOOK_BACK * ends :][: len(recent) * ends]
    votes = np.bincount(places, weights.repeat(2) if question.schema.undirected else weights, len(nodes))
    voted = np.flatnonzero(votes > 0)
    return nodes[voted], votes[voted]


RULES = (seen_before, latest_partner, personal_frequency, recent_popularity)


@dataclass(frozen=True)
class Baseline:
    rule: Callable[[Question, int], Votes]
    history: History
    schema: Schema
    horizon: int
    _latest: dict[tuple[int, ...], Votes] = field(default_factory=dict, init=False)
    _kept: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    def score(
        self, sources: np.ndarray, targets: np.ndarray, times: np.ndarray, ahead: bool = False
    ) -> np.ndarray:
        scores = np.zeros(targets.shape, np.float32)
        for row, source, some, time in zip(scores, sources, targets, times, strict=True):
            nodes, values = self.votes(source, time, ahead)
            if len(nodes):
                found = np.searchsorted(nodes, some).clip(max=len(nodes) - 1)
                row[:] = values[found] * (nodes[found] == some)
        return scores

    def score_all(
        self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool = False
    ) -> np.ndarray:
        scores = np.zeros((len(sources), len(targets)), np.float32)
        for row, source in zip(scores, sources, strict=True):
            by_node = np.zeros(len(self.history.nodes), np.float32)
            by_node.put(*self.votes(source, time, ahead))
            row[:] = by_node[targets]
        return scores

    def shortlist(
        self, sources: np.ndarray, time: int, among: np.ndarray, repeats: bool, k: int, ahead: bool
    ) -> np.ndarray:
        """The very best, with ties as in a whole ranking, so a list that these can fill is exact."""
        count = max(SHORTLIST, k)
        earliest, shortlists = _first_true(among, count), np.zeros((len(sources), count), np.int32)
        for row, source in zip(shortlists, sources, strict=True):
            nodes, values = self.votes(source, time, ahead)
            kept = among[nodes] & (values > 0)
            if np.count_nonzero(kept) > count:
                kept &= values >= np.partition(values[kept], -count)[-count]
            best = nodes[kept][np.argsort(-values[kept], kind="stable")]
            best = np.append(best, earliest[~np.isin(earliest, best, kind="sort")])[:count]
            row[: len(best)] = best
        return np.sort(shortlists)

    def votes(self, source: int, time: int, ahead: bool) -> Votes:
        lead, position = (
            self.horizon if ahead and self.horizon else self.schema.gap,
            int(self.history.log.position(time)),
        )
        key = 0 if self.rule is recent_popularity else source, position, time, lead
        if key not in self._latest:
            nodes, values = self.rule(
                Question(self.history, self.schema, position, time, lead, self._kept), source
            )
            self._latest.clear()
            self._latest[key] = nodes, values.astype(np.float32)
        return self._latest[key]


def _first_true(flags: np.ndarray, count: int) -> np.ndarray:
    """A short look mostly finds enough."""
    found = np.flatnonzero(flags[: 16 * count])
    return (found if len(found) >= count else np.flatnonzero(flags))[:count]


def baselines(history: History, schema: Schema, horizon: int) -> dict[str, Baseline]:
    return {rule.__name__: Baseline(rule, history, schema, horizon) for rule in RULES}

"""A few words on what in the history speaks for each recommendation. They name no other node."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..cores import on_all_cores
from ..graph import UNKNOWN, Schema
from ..graph.arrays import slices
from ..signals.features import COLUMN
from ..signals.features.likeness import SCALE
from ..signals.tallies import scales
from ..training.abilities import ExplainsScores
from ..training.model import Model

PAIRS_AT_ONCE = 8192
SIMILAR_PATHS = 3
CLOSE_TOGETHER = 1.0  # of `window_after_fast`: about one recent partner with a few counts
ALIKE = SCALE * 0.35**0.5  # a cosine of 0.35
TYPICAL = 1.5  # the log of how many times likelier the encoder finds the target
UNKNOWN_SOURCE = "unknown source; "


class Facts(NamedTuple):
    """Each has a number for every pair. All but the last two are features of these names."""

    pair_events: np.ndarray
    pair_closeness: np.ndarray
    reverse_closeness: np.ndarray
    follows_last: np.ndarray
    two_steps_count: np.ndarray
    three_steps_count: np.ndarray
    window_after_fast: np.ndarray
    target_in_partners: np.ndarray
    target_out_partners: np.ndarray
    likeness: np.ndarray  # to the most alike of the latest partners, averaged over the fields
    affinity: np.ndarray


NAMED_FACTS = Facts._fields.index("likeness")


class Witness:
    """Gives the reasons for one time. Where it has done the scoring too, it need not compute the features again."""

    def __init__(self, model: Model) -> None:
        self.model = model
        alike = [column for column, name in enumerate(model.signals.columns) if name.startswith("like_best[")]
        self._columns = [COLUMN[name] for name in Facts._fields[:NAMED_FACTS]] + alike
        self._seen = (
            np.empty(0, np.int64),
            np.empty((0, len(self._columns) + 1), np.float32),
        )  # pairs, and their notes

    def score(self, sources: np.ndarray, targets: np.ndarray, time: int, ahead: bool) -> np.ndarray:
        times = np.full(len(sources), time)
        if not isinstance(self.model, ExplainsScores):
            return self.model.score(sources, targets, times, ahead)
        scores, notes = self.model.noted_scores(sources, targets, times, ahead, self._columns)
        self._seen = _pairs(sources, targets).ravel(), notes.reshape(targets.size, -1)
        return scores

    def explain(self, sources: np.ndarray, targets: np.ndarray, time: int) -> pa.Array:
        """For each entry of `targets` [sources, k] that is not padding, row by row."""
        model, listed = self.model, targets != UNKNOWN
        if not listed.any():
            return pa.array([], pa.string())
        notes = np.empty((*targets.shape, len(self._columns) + 1), np.float32)
        (pairs, seen), wanted, missed = self._seen, _pairs(sources, targets), listed
        if len(pairs):
            order = np.argsort(pairs, kind="stable")
            rows = order[np.searchsorted(pairs, wanted, sorter=order).clip(max=len(pairs) - 1)]
            notes, missed = seen[rows], listed & (pairs[rows] != wanted)
        others = np.flatnonzero(missed.any(1))

        def note(part: slice) -> None:
            notes[others[part]] = self._notes(sources[others[part]], targets[others[part]], time)

        on_all_cores(note, slices(len(others), max(PAIRS_AT_ONCE // targets.shape[1], 1)))
        named, alike, affinity = np.split(notes[listed].T, [NAMED_FACTS, -1])
        facts = Facts._make([*named, alike.sum(0) / max(len(alike), 1), affinity[0]])
        # Models of formats 1 and 2 never learned from the window, and keep the reasons that they gave.
        facts.window_after_fast[:] *= model.schema.has_catalogue
        known = model.history.is_known(sources, len(model.history))
        return _worded(facts, known[np.nonzero(listed)[0]], model.schema)

    def _notes(self, sources: np.ndarray, targets: np.ndarray, time: int) -> np.ndarray:
        query = sources, targets, np.full(len(sources), time)
        if isinstance(self.model, ExplainsScores):
            return self.model.noted_scores(*query, False, self._columns)[1]
        return np.dstack([self.model.signals.features(*query)[..., self._columns], np.zeros(targets.shape)])


def _pairs(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return sources[:, None].astype(np.int64) << 32 | targets


def _cases(facts: Facts) -> list[tuple[Any, str, Any]]:
    """When each reason holds, its words, and the count in them. The first that holds is given."""
    is_new = (facts.target_in_partners == 0) & (facts.target_out_partners == 0)
    is_alike = facts.likeness > ALIKE
    return [
        (facts.reverse_closeness > facts.pair_closeness, "heard from them {ago}", 0),
        (facts.pair_events == 1, "once before, {ago}", 0),
        (facts.pair_events > 0, "{times} before, last {ago}", facts.pair_events),
        (is_new & is_alike, "new, and like one of their latest picks", 0),
        (is_new, "new in the catalogue", 0),
        (facts.follows_last > 1, "followed their latest pick {times}", facts.follows_last),
        (facts.two_steps_count > 0, "{count} partner{s} in common", facts.two_steps_count),
        (is_alike, "like one of their latest picks", 0),
        (facts.window_after_fast > CLOSE_TOGETHER, "often picked soon after their latest picks", 0),
        (facts.affinity > TYPICAL, "typical after a history like theirs", 0),
        (facts.three_steps_count >= SIMILAR_PATHS, "picked by others with similar histories", 0),
        (facts.target_in_partners > 0, "picked by {count} other{s}", facts.target_in_partners),
        (True, "active in the log", 0),
    ]


def _worded(facts: Facts, known: np.ndarray, schema: Schema) -> pa.Array:
    """Each distinct reason is put into words once, however many pairs have it."""
    conditions, words, counts = zip(*_cases(facts), strict=True)
    cases, count = np.select(conditions, range(len(words))), np.select(conditions, counts).astype(np.int64)
    agos, ago = _agos(np.maximum(facts.pair_closeness, facts.reverse_closeness), schema)
    shape = 2, len(words), count.max() + 1, len(agos)
    distinct, rows = np.unique(np.ravel_multi_index((known, cases, count, ago), shape), return_inverse=True)
    texts = [
        UNKNOWN_SOURCE * (not is_known)
        + words[case].format(
            ago=agos[when], count=f"{n:,}", s="s" * (n != 1), times="twice" if n == 2 else f"{n:,} times"
        )
        for is_known, case, n, when in np.transpose(np.unravel_index(distinct, shape)).tolist()
    ]
    return pa.array(texts, pa.string()).take(rows)


def _agos(closeness: np.ndarray, schema: Schema) -> tuple[list[str], np.ndarray]:
    """The words for a closeness feature, which holds the time to seven digits, and each pair's place among them."""
    (long_ago, instant, _), blink = scales(schema), schema.step // 1000 + 1

    def ago(value: float) -> str:
        ticks = round(long_ago / float(value) - instant)
        return schema.clock.ago(ticks) if ticks > blink else "just now"

    ordered, texts, firsts, first = np.sort(closeness[closeness > 0]), [""], [], 0
    while first < len(ordered):
        texts.append(ago(ordered[first]))
        firsts.append(ordered[first])
        first = bisect_left(ordered, True, first + 1, key=lambda value: ago(value) != texts[-1])
    return texts, np.searchsorted(firsts, closeness, "right")

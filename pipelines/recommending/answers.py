"""The tables that a model answers with."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from ..cores import FEWEST_PARTS, on_all_cores
from ..graph import UNKNOWN, History
from ..graph.arrays import slices
from ..ids import as_ids
from ..signals.related import related
from ..training.model import Model
from .audiences import Audience
from .lists import best_of_rows, top_k
from .policy import Policy
from .reasons import Witness

LISTS_AT_ONCE, RELATED_AT_ONCE = 1024, 1024


class Asked(NamedTuple):
    """Distinct ids as they were spelled, and their nodes."""

    ids: pa.Array
    nodes: np.ndarray

    @classmethod
    def of(cls, history: History, given: Any, role: int) -> "Asked":
        ids = list(dict.fromkeys(as_ids(given)))
        return cls(pa.array(ids, pa.string()), history.nodes.find(ids, role))

    @classmethod
    def numbered(cls, history: History, nodes: np.ndarray) -> "Asked":
        return cls(history.nodes.decode(nodes), nodes)


class Ranked(NamedTuple):
    """A row for each place on a list."""

    rows: np.ndarray  # whose list it is
    ranks: np.ndarray
    targets: np.ndarray
    scores: np.ndarray
    probabilities: pa.Array
    reasons: pa.Array | None


def ranked(
    model: Model, policy: Policy, sources: np.ndarray, time: int, k: int, ahead: bool, reasons: bool
) -> Ranked:
    """Where the model allows it, each core makes whole lists, so that no step between waits for one core."""

    def of_part(part: slice) -> Ranked:
        lists = _ranked(model, policy, sources[part], time, k, ahead, reasons)
        return lists._replace(rows=lists.rows + part.start)

    if not model.answers_in_threads or len(sources) < FEWEST_PARTS * LISTS_AT_ONCE:
        return of_part(slice(0, None))
    parts = slices(len(sources), LISTS_AT_ONCE)
    return Ranked(*map(_joined, zip(*on_all_cores(of_part, parts), strict=True)))


def _joined(parts: tuple[Any, ...]) -> Any:
    if parts[0] is None:
        return None
    return pa.concat_arrays(parts) if isinstance(parts[0], pa.Array) else np.concatenate(parts)


def _ranked(
    model: Model, policy: Policy, sources: np.ndarray, time: int, k: int, ahead: bool, reasons: bool
) -> Ranked:
    witness = Witness(model) if reasons else None
    targets, scores = top_k(model, policy, sources, time, k, ahead, witness)
    rows, ranks = listed = np.nonzero(targets != UNKNOWN)
    odds = scores
    if model.heads.chance and not ahead and len(rows):
        odds = model.score(sources, targets, np.full(len(sources), time), ahead=True)
    why = witness.explain(sources, targets, time) if witness else None
    return Ranked(rows, ranks, targets[listed], scores[listed], _probabilities(model, odds[listed]), why)


def recommendations(history: History, sources: Asked, lists: Ranked) -> pa.Table:
    columns = {
        "source": sources.ids.take(lists.rows),
        "rank": (lists.ranks + 1).astype(np.int32),
        "target": history.nodes.decode(lists.targets),
        "score": lists.scores,
    }
    if lists.reasons is not None:
        columns["reason"] = lists.reasons
    own = sources.nodes[lists.rows]
    columns |= {"known": _known(history, own), "probability": lists.probabilities}
    return with_names(pa.table(columns | {"name": _names(history, lists.targets)}), history, source_name=own)


def related_targets(model: Model, policy: Policy, targets: Asked, k: int) -> pa.Table:
    history = model.history

    def of_part(part: slice) -> list[np.ndarray]:
        rows, nodes, scores = related(model.signals, targets.nodes[part], policy.open_at(len(history)), k)
        best, ranks = best_of_rows(rows, scores, k)
        return [part.start + rows[best], ranks, nodes[best], scores[best]]

    parts = on_all_cores(of_part, slices(len(targets.nodes), RELATED_AT_ONCE))
    rows, ranks, nodes, scores = map(np.concatenate, zip([np.empty(0, int)] * 4, *parts, strict=True))
    columns = {
        "target": targets.ids.take(rows),
        "rank": (ranks + 1).astype(np.int32),
        "related": history.nodes.decode(nodes),
        "score": scores.astype(np.float32),
        "known": _known(history, targets.nodes[rows]),
        "name": _names(history, nodes),
    }
    return with_names(pa.table(columns), history, target_name=targets.nodes[rows])


def audience_table(model: Model, targets: Asked, found: list[Audience]) -> pa.Table:
    history, lengths = model.history, [len(sources) for sources, _ in found]
    rows = np.arange(len(found)).repeat(lengths)
    sources, odds = map(np.concatenate, zip((np.empty(0, int), np.empty(0, np.float32)), *found, strict=True))
    columns = {
        "target": targets.ids.take(rows),
        "rank": (np.arange(len(rows)) - np.searchsorted(rows, rows) + 1).astype(np.int32),
        "source": history.nodes.decode(sources),
        "probability": _probabilities(model, odds),
        "known": _known(history, targets.nodes[rows]),
        "name": _names(history, sources),
    }
    return with_names(pa.table(columns), history, target_name=targets.nodes[rows])


def forecasts(model: Model, sources: Asked, time: int) -> pa.Table:
    history = model.history
    columns = model.heads.forecast(history, sources.nodes, time)._asdict()
    if not model.settings.value:
        del columns["value"]
    about = {"known": _known(history, sources.nodes), "name": _names(history, sources.nodes)}
    return pa.table({"source": sources.ids} | columns | about)


def embeddings(history: History, nodes: Asked, vectors: np.ndarray, **columns: Any) -> pa.Table:
    embedding = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    about = {"node": nodes.ids, "side": history.nodes.side_names(nodes.nodes)}
    return with_names(pa.table(about | columns | {"embedding": embedding}), history, name=nodes.nodes)


def with_names(table: pa.Table, history: History, **columns: np.ndarray) -> pa.Table:
    """With the display names of each of these arrays of nodes, where the node table has any."""
    for column, nodes in columns.items() if history.directory.has_names else ():
        table = table.append_column(column, _names(history, nodes))
    return table


def with_names_by_id(table: pa.Table, history: History) -> pa.Table:
    """The same, for a table with `node` and `side`."""
    if not history.directory.has_names:
        return table
    return table.append_column("name", history.directory.names_by_id(table["node"], table["side"]))


def _names(history: History, nodes: np.ndarray) -> pa.Array:
    return history.directory.names(nodes, history.nodes)


def _known(history: History, nodes: np.ndarray) -> np.ndarray:
    return history.is_known(nodes, len(history))


def _probabilities(model: Model, odds: np.ndarray) -> pa.Array:
    return pa.array(expit(odds)) if model.heads.chance else pa.nulls(len(odds), pa.float32())

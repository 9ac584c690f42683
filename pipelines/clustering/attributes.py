"""The node table's own columns and the words of its names, as things that several nodes can have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from ..events import MARK, NAME, OWN, TEXT, WRITTEN
from ..ingest.cells import as_text, numbers
from ..shortening import shortened
from .input import ClusterInput

FEWEST_HOLDERS = 3  # what fewer nodes have would identify them, and describe no group
NUMERIC_SHARE = 0.9  # of a column's filled cells
MOST_COLUMNS, MOST_WORDS, MOST_NAMES, LONGEST_PHRASE = 40, 20_000, 50_000, 3
WORD = r"[^\W\d_][\w-]{2,}"
SHOWN, LEAST_SHARE, LEAST_LIFT = 4, 0.2, 1.5


@dataclass(frozen=True)
class Column:
    name: str
    values: np.ndarray  # by node: a number or NaN; with `categories`, a place among them or -1
    categories: list[str] | None = None


@dataclass(frozen=True)
class Tags:
    """Categories or words. Each is a dictionary with `value` and, for a category, `column`."""

    held: sparse.csr_array  # [nodes, tags]
    tags: list[dict[str, str]]


def columns_of(cluster_input: ClusterInput, side: str) -> list[Column]:
    """Without the columns that identify a node: its name, and whole numbers that never repeat."""
    nodes, table = _listed(cluster_input, side)
    columns = []
    for field in [field for field in table.schema if field.name.startswith(OWN)][:MOST_COLUMNS]:
        texts, metadata = pc.utf8_trim_whitespace(as_text(table[field.name])), field.metadata or {}
        name, filled = field.name.removeprefix(OWN), np.asarray(pc.not_equal(texts, ""))
        is_name = NAME in table.column_names and as_text(table[NAME]) == as_text(table[field.name])
        if is_name or filled.sum() < FEWEST_HOLDERS:
            continue
        amounts = numbers(pc.if_else(filled, texts, "nan"), metadata.get(MARK, b".").decode())
        finite = amounts[np.isfinite(amounts)]
        written = shortened(metadata.get(WRITTEN, name.encode()).decode())
        if len(finite) < NUMERIC_SHARE * filled.sum() or TEXT + name in table.column_names:
            coded = pc.dictionary_encode(texts.filter(filled))
            codes = np.full(len(cluster_input.history.nodes), -1)
            codes[nodes[filled]] = coded.indices
            columns.append(Column(written, codes, coded.dictionary.to_pylist()))
        elif (finite % 1).any() or len(np.unique(finite)) < len(finite):
            values = np.full(len(cluster_input.history.nodes), np.nan)
            values[nodes] = np.where(np.isfinite(amounts), amounts, np.nan)
            columns.append(Column(written, values))
    return columns


def tags_of(cluster_input: ClusterInput, side: str, columns: list[Column]) -> Tags:
    """Only targets' names give words: people's names say nothing of their taste."""
    parts = [_categories(column) for column in columns if column.categories]
    parts += _words(cluster_input) if side == "target" else []
    blank = sparse.csr_array((len(cluster_input.history.nodes), 0), dtype=np.float32)
    held = sparse.hstack([blank, *(part.held for part in parts)], "csr")
    return Tags(held, [tag for part in parts for tag in part.tags])


def typical_attributes(columns: list[Column], groups: list[np.ndarray]) -> list[list[dict[str, Any]]]:
    """For each group of nodes, the columns in which it differs most from all groups together."""
    found: list[list[dict[str, Any]]] = [[] for _ in groups]
    for column in columns:
        describe = _commonest if column.categories else _average
        for own, attribute in zip(found, describe(column, groups), strict=True):
            own += [{"column": column.name} | attribute] if attribute else []
    return [sorted(own, key=lambda attribute: -abs(attribute["gap"]))[:SHOWN] for own in found]


def _commonest(column: Column, groups: list[np.ndarray]) -> list[dict[str, Any] | None]:
    """A value that the group has far more often than others do, or else its commonest. Shares are of all members."""
    assert column.categories
    everyone = column.values[np.concatenate(groups)]
    overall = np.bincount(everyone + 1, minlength=len(column.categories) + 1)[1:] / len(everyone)
    found: list[dict[str, Any] | None] = []
    for group in groups:
        codes, holders = np.unique(column.values[group], return_counts=True)
        shared = (codes >= 0) & (holders >= FEWEST_HOLDERS)
        if not shared.any():
            found.append(None)
            continue
        codes, shares = codes[shared], holders[shared] / len(group)
        stands_out = (shares >= LEAST_SHARE) & (shares >= LEAST_LIFT * overall[codes])
        best = int((shares + stands_out).argmax())
        share, usual = shares[best], overall[codes[best]]
        gap = (share - usual) / max(np.sqrt(usual * (1 - usual)), 1e-9)
        found.append({"value": column.categories[codes[best]], "share": share, "overall": usual, "gap": gap})
    return found


def _average(column: Column, groups: list[np.ndarray]) -> list[dict[str, Any] | None]:
    values = [own[~np.isnan(own)] for own in (column.values[group] for group in groups)]
    if not len(everyone := np.concatenate(values)):
        return [None] * len(groups)
    usual, deviation = everyone.mean(), max(everyone.std(), 1e-9)
    return [
        {"mean": own.mean(), "overall": usual, "gap": (own.mean() - usual) / deviation}
        if len(own) >= FEWEST_HOLDERS
        else None
        for own in values
    ]


def _listed(cluster_input: ClusterInput, side: str) -> tuple[np.ndarray, pa.Table]:
    """The nodes of that side that have a row in the node table, and those rows."""
    nodes = np.flatnonzero((cluster_input.listed_rows >= 0) & cluster_input.is_on(side))
    if cluster_input.node_table is None:
        return nodes, pa.table({})
    return nodes, cluster_input.node_table.take(cluster_input.listed_rows[nodes])


def _categories(column: Column) -> Tags:
    assert column.categories
    nodes = np.flatnonzero(column.values >= 0)
    shape = len(column.values), len(column.categories)
    held = sparse.csr_array((np.ones(len(nodes), np.float32), (nodes, column.values[nodes])), shape)
    shared = np.flatnonzero(held.sum(0) >= FEWEST_HOLDERS)
    return Tags(
        held[:, shared], [{"column": column.name, "value": column.categories[code]} for code in shared]
    )


def _words(cluster_input: ClusterInput) -> list[Tags]:
    """Words and short phrases, from the names of the busiest targets."""
    nodes, table = _listed(cluster_input, "target")
    if NAME not in table.column_names:
        return []
    busiest = np.argsort(-cluster_input.totals.events[nodes], kind="stable")[:MOST_NAMES]
    vectoriser = CountVectorizer(
        token_pattern=WORD,
        stop_words="english",
        ngram_range=(1, LONGEST_PHRASE),
        min_df=FEWEST_HOLDERS,
        max_features=MOST_WORDS,
        binary=True,
    )
    try:
        names = pc.utf8_slice_codeunits(as_text(table[NAME]).take(busiest), 0, 200)
        rows, words = vectoriser.fit_transform(names.to_pylist()).nonzero()
    except ValueError:  # no word is shared
        return []
    phrases = vectoriser.get_feature_names_out()
    shape = len(cluster_input.history.nodes), len(phrases)
    held = sparse.csr_array((np.ones(len(rows), np.float32), (nodes[busiest][rows], words)), shape)
    return [Tags(held, [{"value": phrase} for phrase in phrases])]

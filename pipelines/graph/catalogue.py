"""The nodes that have a row in the node table, and the words of their text."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..events import NAME, TEXT
from .arrays import distinct

if TYPE_CHECKING:
    from scipy import sparse

NUMBER = ""  # the column of node numbers; no field has this name
WORDS_IN_FIELD = 2**22  # words are hashed, so no vocabulary is stored and a new word needs no training
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts without spaces: each character is a word
_PUNCTUATION = r"\x00-\x1f!-/:-@\[-`{-~\u2000-\u206f\u3000-\u303f"
_WORD = rf"[{_UNSPACED}]|[^\s{_PUNCTUATION}{_UNSPACED}]+"


def text_of(table: pa.Table | None) -> dict[str, pa.ChunkedArray]:
    """The text of a node table, by field. Customers' names say nothing of their taste."""
    if table is None:
        return {}
    fields = {name.removeprefix(TEXT): table[name] for name in table.column_names if name.startswith(TEXT)}
    if not fields and NAME in table.column_names:
        fields = {NAME: pc.if_else(pc.equal(table["side"], "source"), "", table[NAME])}
    return {name: fields[name].fill_null("") for name in sorted(fields)}


def text_fields(table: pa.Table | None) -> tuple[str, ...]:
    """Those that hold any text."""
    return tuple(name for name, text in text_of(table).items() if pc.any(pc.not_equal(text, "")).as_py())


class Catalogue:
    """It never changes, so whatever is derived from it stays valid for as long as it is the history's."""

    def __init__(self, table: pa.Table | None = None) -> None:
        """`table` has the node numbers in ascending order, and a column for each field."""
        self.table = pa.table({NUMBER: pa.array([], pa.int32())}) if table is None else table
        self._words: dict[tuple[str, ...], sparse.csr_array] = {}

    @cached_property
    def nodes(self) -> np.ndarray:
        return self.table[NUMBER].to_numpy()

    def updated(self, nodes: np.ndarray, text: dict[str, pa.ChunkedArray]) -> "Catalogue":
        """With these rows added or changed. A field that is not given stays as it is."""
        listed = distinct(np.concatenate([self.nodes, nodes])).astype(np.int32)
        columns = {NUMBER: listed}
        for field in dict.fromkeys([*self.table.column_names[1:], *text]):
            column = np.full(len(listed), "", object)
            if field in self.table.column_names:
                column[np.searchsorted(listed, self.nodes)] = self.table[field].to_numpy()
            if field in text:
                column[np.searchsorted(listed, nodes)] = text[field].to_numpy()
            columns[field] = pa.array(column, pa.large_string())
        table = pa.table(columns)
        return self if table == self.table else Catalogue(table)

    def without(self, node: int) -> "Catalogue":
        return Catalogue(self.table.filter(self.nodes != node))

    def words(self, fields: Sequence[str]) -> "sparse.csr_array":
        """[nodes up to the last listed, fields × WORDS_IN_FIELD]: 1 for each word."""
        if tuple(fields) not in self._words:
            self._words[tuple(fields)] = self._vectorised(fields)
        return self._words[tuple(fields)]

    def _vectorised(self, fields: Sequence[str]) -> "sparse.csr_array":
        from scipy import sparse

        blocks = [sparse.csr_array((len(self.nodes), 0), dtype=np.float32)]
        for field in fields:
            texts = self.table[field].to_pylist() if field in self.table.column_names else []
            blank = sparse.csr_array((len(self.nodes), WORDS_IN_FIELD), dtype=np.float32)
            blocks.append(_hashed(texts) if texts else blank)
        listed = sparse.hstack(blocks, "csr")
        lengths = np.zeros(self.nodes.max(initial=0) + 2, np.int64)
        lengths[self.nodes + 1] = np.diff(listed.indptr)
        return sparse.csr_array(
            (listed.data, listed.indices, lengths.cumsum()), (len(lengths) - 1, listed.shape[1])
        )


def _hashed(texts: list[str]) -> "sparse.csr_array":
    from scipy import sparse
    from sklearn.feature_extraction.text import HashingVectorizer

    vectoriser = HashingVectorizer(
        strip_accents="unicode",
        token_pattern=_WORD,
        n_features=WORDS_IN_FIELD,
        binary=True,
        norm=None,
        alternate_sign=False,
        dtype=np.float32,
    )
    return sparse.csr_array(vectoriser.transform(texts))

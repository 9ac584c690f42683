"""A cell with several ids is several events."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..ids import has_number_format
from .cells import among, flags, matches, may_hold
from .evidence import Evidence
from .settings import option

_LIST = r"""^\[\s*(["'{\d]|null\b|\]$)|^[({]'"""  # as JSON, Python or NumPy writes one; [deleted] is an id
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d[\d.e+]*+|None|nan"""
_ENCLOSED = r"^\[.*\]$|^\{.*\}$"  # as databases write one, with quotes only where they must
_SEPARATORS = ";,|"
_SAMPLE = 1000


def split_ids(texts: pa.Array, separator: str | None) -> tuple[pa.Array, np.ndarray | None]:
    """The ids, and the row of each. None stands for rows that are as they were."""
    if not may_hold(texts, ["[", "{", "('", separator or "["]):
        return texts, None
    several = matches(texts, _LIST + (f"|{_ENCLOSED}|{re.escape(separator)}" if separator else ""))
    if not several.any():
        return texts, None
    coded = texts.dictionary_encode()
    lists = pa.array([_ids_in(text, separator) for text in coded.dictionary.to_pylist()]).take(coded.indices)
    return lists.flatten(), np.asarray(lists.value_parent_indices())


def _ids_in(text: str, separator: str | None) -> list[str]:
    """An empty list is one event of nobody's, so that its row is accounted for."""
    if re.match(r"""\[\s*\{\s*["'}]""", text):
        raise InputError("An id column holds lists of objects. Name the key of their ids, as in COLUMN.KEY.")
    ids = _literal(text) if re.match(_LIST, text) else None
    if ids is None:
        ids = _pieces(text, separator) if separator else [text]
    if any(isinstance(each, list | dict) for each in ids):
        raise InputError("An id column holds lists within lists. Export one list of ids a row.")
    return [str(each) for each in ids if each is not None and str(each).strip()] or [""]


def _literal(text: str) -> list[Any] | None:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str)
    # Item by item, since Python would read NumPy's ['a' 'b'] as one string.
    if re.fullmatch(rf"[\[({{]\s*(?:(?:{_ITEM})[\s,]*)++[\])}}]", text):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(each) if each[0] in "'\"" else each for each in re.findall(_ITEM, text)]
    return None


def _pieces(text: str, separator: str) -> list[str]:
    ahead, inside = f"(?!{re.escape(separator)})", text[1:-1] if re.match(_ENCLOSED, text) else text
    piece = rf"""(?s)(?:^|{re.escape(separator)}) *((?:"[^"]*"|'[^']*')?(?:{ahead}.)*)"""
    return [re.sub(r"""^(["'])(.*)\1$""", r"\2", each.strip()) for each in re.findall(piece, inside)]


def survey_joined(texts: pa.Array, peers: list[pa.Array], role: str, evidence: Evidence) -> None:
    """Cells look joined in brackets, or when each piece is an address, stands alone among `peers` or changes places."""
    for separator in (each for each in _SEPARATORS if may_hold(texts, each)):
        cells = pc.unique(texts.filter(pc.match_substring(texts, separator))[:_SAMPLE])
        cells = cells.filter(~flags(has_number_format(cells, ".")))
        pieces = [_ids_in(cell, separator) for cell in cells.to_pylist()]
        wanted = list({piece for each in pieces for piece in each})
        alone = {name for ids in peers for name in pc.unique(ids.filter(among(ids, wanted))).to_pylist()}
        alone |= {each[0] for each in pieces} & {piece for each in pieces for piece in each[1:]}
        joined = [len(each) > 1 and all(one in alone or "@" in one[1:] for one in each) for each in pieces]
        evidence.note(f"{role} has {separator}", np.ones(len(cells), bool))
        evidence.note(
            f"{role} joined by {separator}", np.array(joined, bool) | matches(cells, _ENCLOSED), cells
        )


def refuse_joined(role: str, evidence: Evidence) -> None:
    for separator in _SEPARATORS:
        if evidence[sign := f"{role} joined by {separator}"] > 0.2 * evidence[f"{role} has {separator}"]:
            raise InputError(
                f"The {role} {evidence.examples[sign]!r} looks like several ids. Add {option('split', separator)} "
                f"to make an event of each, or {option('split', '')} if it is one."
            )

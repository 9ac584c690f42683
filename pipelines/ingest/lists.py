"""A cell with several ids is several events."""

import ast
import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..ids import has_number_format
from .cells import among, flags, matches, may_hold
from .evidence import Evidence
from .settings import option

_LIST = r"""^\[\s*(["'{\d]|null\b|\]$)"""  # as JSON or Python writes one; [deleted] is an id
_SEPARATORS = ";,|"
_SAMPLE = 1000


def split_ids(texts: pa.Array, separator: str | None) -> tuple[pa.Array, np.ndarray | None]:
    """The ids, and the row of each. None stands for rows that are as they were."""
    if not may_hold(texts, "[{" + separator[0] if separator else "["):
        return texts, None
    several = matches(texts, _LIST + (rf"|^\{{.*\}}$|{re.escape(separator)}" if separator else ""))
    if not several.any():
        return texts, None
    coded = texts.dictionary_encode()
    lists = pa.array([_ids_in(text, separator) for text in coded.dictionary.to_pylist()]).take(coded.indices)
    return lists.flatten(), np.asarray(lists.value_parent_indices())


def _ids_in(text: str, separator: str | None) -> list[str]:
    """An empty list is one event of nobody's, so that its row is accounted for."""
    ids = text.removeprefix("{").removesuffix("}").split(separator) if separator else [text]
    if re.match(_LIST, text):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            ids = list(
                ast.literal_eval(text) if re.match(r"\[\s*'", text) else json.loads(text, parse_float=str)
            )
    if any(isinstance(each, list | dict) for each in ids):
        raise InputError("An id column holds lists of objects. Name the key of their ids, as in COLUMN.KEY.")
    return [str(each) for each in ids if each is not None and str(each).strip()] or [""]


def survey_joined(texts: pa.Array, peers: list[pa.Array], role: str, evidence: Evidence) -> None:
    """Cells look joined when each piece is an address, or also stands alone among `peers`."""
    for separator in (each for each in _SEPARATORS if may_hold(texts, each)):
        cells = pc.unique(texts.filter(pc.match_substring(texts, separator))[:_SAMPLE])
        cells = cells.filter(~flags(has_number_format(cells, ".")))
        pieces = [[each.strip() for each in _ids_in(cell, separator)] for cell in cells.to_pylist()]
        wanted = list({piece for each in pieces for piece in each})
        alone = {name for ids in peers for name in pc.unique(ids.filter(among(ids, wanted))).to_pylist()}
        joined = [len(each) > 1 and all(one in alone or "@" in one[1:] for one in each) for each in pieces]
        evidence.note(f"{role} has {separator}", np.ones(len(cells), bool))
        evidence.note(f"{role} joined by {separator}", np.array(joined), cells)


def refuse_joined(role: str, evidence: Evidence) -> None:
    for separator in _SEPARATORS:
        if evidence[sign := f"{role} joined by {separator}"] > 0.2 * evidence[f"{role} has {separator}"]:
            raise InputError(
                f"The {role} {evidence.examples[sign]!r} looks like several ids. Add {option('split', separator)} "
                f"to make an event of each, or {option('split', '')} if it is one."
            )

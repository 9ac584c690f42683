"""A request's filters, and which nodes they let through."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow.compute as pc

from ..clock import Clock
from ..errors import SettingsError
from ..graph import History, Vocabulary
from ..graph.directory import Directory
from ..ids import as_ids
from ..settings import refuse_unknown
from ..training.settings import Filter
from .id_lists import read_ids

if TYPE_CHECKING:
    from ..ingest.conditions import Rows

# A condition may come from anyone who can reach the server, so it has no function that could take long or much room.
TEXT_FUNCTIONS = {"lower", "upper", "trim", "length", "len", "contains", "starts_with", "ends_with", "prefix"}
TEXT_FUNCTIONS |= {"suffix", "left", "right", "substr", "substring", "split_part", "strip_accents"}
TEXT_FUNCTIONS |= {"regexp_matches", "regexp_full_match", "~~", "!~~", "~~*", "!~~*"}
TEXT_FUNCTIONS |= {"string_split", "list_contains", "year", "month", "day"}
ADVICE = "Write SQL on the node table's columns, such as category = 'bags' AND stock > 0."

_tables: "WeakKeyDictionary[Directory, tuple[Rows, np.ndarray]]" = WeakKeyDictionary()
_asking = Lock()  # copies of a model share its directory


def parse_filter(given: Mapping[str, Any], allowed: Iterable[str]) -> Filter:
    """Text is an id here, never the name of a file. A `Path` is one."""
    refuse_unknown("filter", given, allowed)
    values = {name: value for name, value in given.items() if value is not None and name != "list"}
    ids = {
        name: read_ids(Path(value)) if isinstance(value, PathLike) else tuple(as_ids(value))
        for name, value in values.items()
        if name in ("among", "exclude")
    }
    return Filter.parse(values | dict.fromkeys(ids)).model_copy(update=ids)


def passing(nodes: Vocabulary, role: int, among: Any, exclude: Any) -> np.ndarray:
    """By node: whether it is `among` these ids, where there is such a list, and not among those to `exclude`."""
    passes = np.full(len(nodes), among is None)
    passes[nodes.find(list(among or ()), role)] = True
    passes[nodes.find(list(exclude or ()), role)] = False
    return passes


def meeting(history: History, condition: str, clock: Clock) -> np.ndarray:
    """By node: whether it has a row in the node table, and that row meets the condition."""
    from ..ingest.conditions import ALIKE, ARITHMETIC, Rows

    directory = history.directory
    if directory.table.num_columns == len(Directory().table.column_names):
        raise SettingsError(
            f"The condition {condition!r} needs a node table with columns, and this model has none. "
            "Give one with nodes=FILE."
        )
    with _asking:
        if directory not in _tables:
            listed = pc.not_equal(directory.table["side"], "source")
            rows = Rows(directory.table.filter(listed), clock, ADVICE, TEXT_FUNCTIONS | ARITHMETIC | ALIKE)
            _tables[directory] = rows, np.flatnonzero(listed)
        rows, places = _tables[directory]
        meets = np.zeros(len(directory.table) + 1, bool)  # the last is for nodes without a row
        meets[places] = rows.meet(condition)
    return meets[directory.rows(history.nodes)]

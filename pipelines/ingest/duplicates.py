"""The one rule for repeats.

Equal rows within a file are separate events. Between files they are the same ones, so a row that one
file has twice and another three times is three events. The parts of one export are one file.
An event id, where the log has one, decides instead.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..duck import connect, name, parquet_files
from ..errors import InputError
from .names import loose
from .parts import OWN, Part, PartStore, count_rows
from .settings import option

_MOST_LOST = 0.05
Key = Callable[[Part], str]  # SQL for what, beside source, target and time, makes rows equal
KeyFor = Callable[[list[Part]], Key]

# Rows of one time are told apart by a 64-bit hash, so that the windows sort numbers and not text.
_BY_CONTENT = """
    WITH rows AS (
        SELECT part, row, origin, time, hash(concat_ws(chr(31), source, target, key)) AS content
        FROM ({rows}) WHERE time BETWEEN {first} AND {last}
    ),
    counted AS (SELECT *, row_number() OVER (PARTITION BY time, content, origin ORDER BY part, row) AS copy FROM rows)
    SELECT part, row FROM counted QUALIFY origin > min(origin) OVER (PARTITION BY time, content, copy)
"""
# An order's products share its id. Another file adds to them only at the same time, or it would be a re-send.
_BY_ID = """
    WITH rows AS NOT MATERIALIZED ({rows})
    SELECT part, row FROM rows WHERE key IN (SELECT key FROM rows WHERE origin > 0)
    QUALIFY rank() OVER (PARTITION BY key, target ORDER BY part, line) > 1
         OR min(origin) OVER (PARTITION BY key, time) > min(origin) OVER (PARTITION BY key)
"""
_SUPERSEDED = """
    WITH rows AS NOT MATERIALIZED ({rows})
    SELECT part, row FROM rows WHERE origin = 0 AND key IN (SELECT key FROM rows WHERE origin > 0)
"""


def new_events(
    parts: Sequence[Part], stored: Sequence[Part], part_store: PartStore, event_id: object, ask: bool = False
) -> list[Part]:
    """`parts` without the events that `stored`, or an earlier file among them, has already."""
    if event_id and parts:
        found = _matches(_BY_ID, [*stored, *parts], _origins(stored, parts), part_store, _id_key(event_id))
        return _without({number - len(stored): rows for number, rows in found.items()}, parts, part_store)
    kept = _without(repeats(parts, stored, part_store, content_key), parts, part_store)
    if ask and count_rows(kept) < count_rows(parts):
        _refuse_possible_parts(parts, new_events(parts, (), part_store, None) if stored else kept, part_store)
    return kept


def _refuse_possible_parts(parts: Sequence[Part], kept: list[Part], part_store: PartStore) -> None:
    """Exports that overlap agree on the period that they share. The parts of one export do not."""

    def times(some: Iterable[Part]) -> np.ndarray:
        return np.concatenate(
            [np.zeros(0, np.int64), *(part_store.read(each, ["time"])["time"] for each in some)]
        )

    earlier: list[Part] = []
    for origin, file in {part.origin: part.file for part in parts}.items():
        own, new = ([part for part in some if part.origin == origin] for some in (parts, kept))
        if (lost := count_rows(own) - count_rows(new)) > _MOST_LOST * count_rows(own):
            ticks = times(own)
            others = times(part for part in earlier if part.first <= ticks.max() and ticks.min() <= part.last)
            # An export may have been cut within its first or last time.
            first = max(ticks.min(), others.min()) + (ticks.min() != others.min())
            last = min(ticks.max(), others.max()) - (ticks.max() != others.max())
            mine, theirs, unmatched = (
                np.sum((first <= t) & (t <= last)) for t in (ticks, others, times(new))
            )
            if mine - unmatched < (1 - _MOST_LOST) * min(mine, theirs):
                raise InputError(
                    f"{lost:,} of the {len(ticks):,} rows in {file} equal rows of other files from the same period, "
                    f"though neither holds all of the other's. Add {option('one_export', True)} if the files are parts "
                    f"of one export, whose rows all count, or {option('one_export', False)} if they repeat each other."
                )
        earlier += new


def new_rejects(parts: Sequence[Part], stored: Sequence[Part], part_store: PartStore) -> list[Part]:
    return _without(repeats(parts, stored, part_store, reject_key), parts, part_store)


def not_superseded(
    stored: Sequence[Part], parts: Sequence[Part], part_store: PartStore, event_id: object
) -> list[Part]:
    """`stored` without the time range of each correcting file, and without the event ids they bring."""
    ranges: dict[object, tuple[int, int]] = {}
    for part in parts:
        first, last = ranges.get(part.origin, (part.first, part.last))
        ranges[part.origin] = min(first, part.first), max(last, part.last)
    kept = []
    for part in stored:
        crossing = [
            (first, last) for first, last in ranges.values() if first <= part.last and part.first <= last
        ]
        ticks = np.asarray(part_store.read(part, ["time"])["time"]) if crossing else np.zeros(0)
        kept += part_store.keeping(
            part, np.all([(ticks < first) | (ticks > last) for first, last in crossing], axis=0)
        )
    if not (event_id and kept and parts):
        return kept
    gone = _matches(_SUPERSEDED, [*kept, *parts], _origins(kept, parts), part_store, _id_key(event_id))
    return _without(gone, kept, part_store)


def repeats(
    parts: Sequence[Part], stored: Sequence[Part], part_store: PartStore, key_for: KeyFor
) -> dict[int, np.ndarray]:
    """The repeated rows of each of `parts`.

    Only parts whose times overlap another file's are opened, so a new day never reads the year.
    """
    every, origins = [*stored, *parts], _origins(stored, parts)
    firsts, lasts = np.array([part.first for part in every]), np.array([part.last for part in every])
    involved = np.zeros(len(every), bool)
    starts, ends = [], []
    for number, part in enumerate(parts, len(stored)):
        earlier = (firsts <= part.last) & (part.first <= lasts) & (origins < origins[number])
        if earlier.any():
            involved |= earlier
            involved[number] = True
            starts.append(max(part.first, firsts[earlier].min()))
            ends.append(min(part.last, lasts[earlier].max()))
    if not starts:
        return {}
    numbers = np.flatnonzero(involved).tolist()
    compared = [every[number] for number in numbers]
    query = _BY_CONTENT.format(rows="{rows}", first=min(starts), last=max(ends))
    found = _matches(query, compared, origins[involved], part_store, key_for(compared))
    return {numbers[number] - len(stored): rows for number, rows in found.items()}


def _origins(stored: Sequence[Part], parts: Sequence[Part]) -> np.ndarray:
    """0 for the store, then a number for each file in the order read."""
    files = dict.fromkeys(part.origin for part in sorted(parts, key=lambda part: part.position))
    numbers = {file: number for number, file in enumerate(files, 1)}
    return np.array([0] * len(stored) + [numbers[part.origin] for part in parts])


def _matches(
    query: str, parts: list[Part], origins: np.ndarray, part_store: PartStore, key: Key
) -> dict[int, np.ndarray]:
    """The rows that `query` picks from each part."""
    alike = defaultdict(list)
    for number, part in enumerate(parts):
        alike[part.columns].append(number)
    rows = " UNION ALL ".join(
        f"""SELECT source, target, time, line, {key(parts[numbers[0]])} AS key, file_row_number AS row,
                   {numbers}[file_index::INT + 1] AS part, {origins[numbers].tolist()}[file_index::INT + 1] AS origin
            FROM {parquet_files(part_store.path(parts[number].name) for number in numbers)}"""
        for numbers in alike.values()
    )
    with connect(spill=part_store.folders[0]) as connection:
        found = connection.sql(
            f"SELECT part, list(row) AS rows FROM ({query.replace('{rows}', rows)}) GROUP BY part"
        )
        table = found.to_arrow_table()
    return {part.as_py(): np.asarray(rows.values) for part, rows in zip(*table.columns, strict=True)}


def _without(rows: dict[int, np.ndarray], parts: Sequence[Part], part_store: PartStore) -> list[Part]:
    kept = []
    for number, part in enumerate(parts):
        stays = np.ones(part.rows if number in rows else 0, bool)
        stays[rows.get(number, [])] = False
        kept += part_store.keeping(part, stays)
    return kept


def reject_key(parts: list[Part]) -> Key:
    return lambda part: 'reason || chr(31) || "row"'


def content_key(parts: list[Part]) -> Key:
    """Columns meet by name, and renamed ones by their order. Those an export only gained or lost are left out."""
    column_sets = {frozenset(map(loose, part.columns)) for part in parts}
    common = frozenset.intersection(*column_sets)

    def key(part: Part) -> str:
        columns = sorted((column for column in part.columns if loose(column) in common), key=loose)
        if common not in column_sets:
            columns += [column for column in part.columns if loose(column) not in common]
        return " || chr(31) || ".join(_plain(name(OWN + column)) for column in columns) or "''"

    return key


def _plain(cell: str) -> str:
    """4, 4.0 and 4,00 are one value, as are True and true: formats differ in how they write them."""
    return rf"""(CASE
        WHEN lower({cell}) IN ('true', 'false') THEN lower({cell})
        WHEN lower({cell}) IN ('nan', 'null') THEN ''
        WHEN {cell}[14] = ':' THEN regexp_replace({cell}, '(\.0+|(\.\d*[1-9])0*)?(Z|\+00(:00)?)?$', '\2')
        WHEN NOT regexp_matches({cell}, '^ *-?\d+,\d+ *$|\d\.\d*0 *$') THEN trim({cell})
        ELSE rtrim(rtrim(replace(trim({cell}), ',', '.'), '0'), '.') END)"""


def _id_key(event_id: object) -> Key:
    return lambda part: rf"regexp_replace(trim({name(str(part.stored_name(event_id)))}), '^(\d+)\.0+$', '\1')"

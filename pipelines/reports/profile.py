"""What a log looks like, in all and period by period. The result names no node."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from ..clock import DAY, HOUR, SECOND, Clock
from ..events import MARK, VALUE, WRITTEN, Events
from ..ingest.cells import BLANKS, Mark, among, as_text, numbers
from ..ingest.event_file import EventSource, heading, open_log, pieces_of, read_columns

MOST_PERIODS, FEWEST_PERIODS, EVENTS_PER_PERIOD = 200, 12, 40
MOST_KINDS = 12
NUMERIC_SHARE = 0.9  # of a text column's values, for it to count as numeric
MONDAY = 4 * DAY
CALENDAR_WIDTHS = (
    SECOND,
    60 * SECOND,
    600 * SECOND,
    HOUR,
    *(days * DAY for days in (1, 7, 28, 364)),
)
ROUND_WIDTHS = tuple(digit * 10**power for power in range(19) for digit in (1, 2, 5))
NO_VALUES = {"source", "target", "time", "features", "goal", VALUE}


def profile_log(log: EventSource, stops: tuple[int, int] | None = None) -> dict[str, Any]:
    """`stops` are the positions at which the training and the validation events end."""
    events = heading(log)
    times, clock = read_columns(log, "time")["time"].to_numpy(), events.clock
    origin, width = _period_grid(times, clock)
    with open_log(log) as db:
        db.execute(f"CREATE TEMP MACRO period(time) AS ((time::HUGEINT - {origin}) // {width})::INTEGER")
        _group_nodes_and_pairs(db, events)
        totals, periods = _totals(db, events), _periods(db, (int(times[-1]) - origin) // width + 1)
        kinds = _kinds(db, events)
    bounds = [clock.written(origin + width * number) for number in range(len(periods["events"]) + 1)]
    return totals | {
        "graph": events.graph,
        "first": clock.written(times[0]),
        "last": clock.written(times[-1]),
        "span": clock.spoken(int(times[-1]) - int(times[0])),
        "period": clock.spoken(width),
        "periods": periods | {"start": bounds[:-1], "end": bounds[-1]},
        "parts": _parts(times, clock, stops) if stops else {},
        "kinds": kinds,
        "negatives": _negatives(log),
    }


def _period_grid(times: np.ndarray, clock: Clock) -> tuple[int, int]:
    """The start and width of round periods: few enough to draw, and no finer than the log's own times."""
    first, last, steps = int(times[0]), int(times[-1]), np.diff(times)
    most = min(max(len(times) // EVENTS_PER_PERIOD, FEWEST_PERIODS), MOST_PERIODS)
    finest = int(steps[steps > 0].min()) if (steps > 0).any() else clock.unit
    least = max((last - first) // most, finest)
    widths, anchor = (CALENDAR_WIDTHS, MONDAY) if clock.calendar else (ROUND_WIDTHS, 0)
    width = next((width for width in widths if width >= least), widths[-1])
    return first - (first - anchor) % width, width


def _group_nodes_and_pairs(db: DuckDBPyConnection, events: Events) -> None:
    undirected = events.graph == "undirected"
    pair = "least(source, target), greatest(source, target)" if undirected else "source, target"
    db.execute(f"""
        CREATE TEMP TABLE nodes AS
        SELECT period(min(time)) AS first_period, count(*) FILTER (NOT is_target OR {undirected}) AS acts,
               bool_or(is_target OR {undirected}) AS is_target
        FROM (SELECT source AS id, false AS is_target, time FROM log UNION ALL SELECT target, true, time FROM log)
        GROUP BY id, is_target AND {events.graph == "bipartite"};

        -- As in evaluation, an event repeats a pair only if the pair occurred strictly earlier.
        CREATE TEMP TABLE pairs AS
        SELECT period(min(time)) AS first_period, arg_min(events, time) AS first_events
        FROM (SELECT hash({pair}), time, count(*) FROM log GROUP BY ALL) AS moments(pair, time, events)
        GROUP BY pair""")


def _totals(db: DuckDBPyConnection, events: Events) -> dict[str, Any]:
    goal = "goal" if events.goal else "true"
    totals = db.sql(f"""
        FROM (SELECT count(*) AS events, count(*) FILTER ({goal}) AS goal_events,
                     count(*) FILTER (source = target AND {events.graph != "bipartite"}) AS self_loops FROM log),
             (SELECT count(*) AS nodes, count(*) FILTER (acts > 0) AS sources,
                     count(*) FILTER (acts = 1) AS sources_once, count(*) FILTER (is_target) AS targets FROM nodes),
             (SELECT count(*) AS pairs, (SELECT count(*) FROM log) - sum(first_events)::BIGINT AS repeats
              FROM pairs)""")
    return totals.to_arrow_table().to_pylist()[0]


def _periods(db: DuckDBPyConnection, count: int) -> dict[str, list[Any]]:
    periods = db.sql(
        """SELECT coalesce(events, 0) AS events, coalesce(events - coalesce(first_events, 0), 0) AS repeats,
                  coalesce(new_nodes, 0) AS new_nodes
           FROM range(?) AS every(n)
           LEFT JOIN (SELECT period(time) AS n, count(*) AS events FROM log GROUP BY ALL) USING (n)
           LEFT JOIN (SELECT first_period AS n, count(*) AS new_nodes FROM nodes GROUP BY ALL) USING (n)
           LEFT JOIN (SELECT first_period AS n, sum(first_events)::BIGINT AS first_events FROM pairs GROUP BY ALL)
                USING (n)
           ORDER BY n""",
        params=[count],
    )
    return periods.to_arrow_table().to_pydict()


def _parts(times: np.ndarray, clock: Clock, stops: tuple[int, int]) -> dict[str, dict[str, Any]]:
    parts = zip(("training", "validation", "test"), np.split(times, stops), strict=True)
    return {part: {"start": clock.written(own[0]), "events": len(own)} for part, own in parts if len(own)}


def _kinds(db: DuckDBPyConnection, events: Events) -> dict[str, int]:
    if "kind" not in events.table.column_names:
        return {}
    commonest = "SELECT coalesce(kind, '(none)'), count(*) FROM log GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?"
    return dict(db.execute(commonest, [MOST_KINDS]).fetchall())


def _negatives(log: EventSource) -> list[dict[str, Any]]:
    """The numeric columns in which events to be predicted hold negative values, read as conditions read them."""
    signs: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(4, np.int64))
    if set(heading(log).table.column_names) <= NO_VALUES:
        return []
    for events in pieces_of(log):
        table = events.table.filter(events.table["goal"]) if events.goal else events.table
        for field, column in zip(table.schema, table.columns, strict=True):
            if field.name not in NO_VALUES:
                metadata = field.metadata or {}
                written, mark = metadata.get(WRITTEN, b"").decode(), metadata.get(MARK, b".").decode()
                signs[written or field.name] += _signs(column, mark)
    return [
        {"column": name, "events": int(negative), "blanks": int(rows - numeric)}
        for name, (negative, numeric, filled, rows) in signs.items()
        if negative and numeric >= NUMERIC_SHARE * filled
    ]


def _signs(column: pa.ChunkedArray, mark: Mark) -> list[int]:
    """How many values are negative, numeric and filled, and how many there are."""
    texts, counts = pc.value_counts(as_text(column)).flatten()
    values, counts = numbers(texts, mark), np.asarray(counts)
    return [
        *(counts[rows].sum() for rows in (values < 0, ~np.isnan(values), ~among(texts, BLANKS))),
        len(column),
    ]

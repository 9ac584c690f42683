"""Count the nodes without reading old events: each ingest lists the ones it brought."""

from collections.abc import Sequence

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipelines.duck import connect, literal, parquet_files
from ...pipelines.ingest.cells import all_digits, as_text
from ...pipelines.ingest.parts import Part, PartStore, file_digest
from ...pipelines.ingest.threads import in_threads
from .manifest import State

_MAX_LISTS = 16
_MAX_DIGITS = 8
_SMALLEST_OF_LENGTH = np.array([0, 0, *(10**power for power in range(1, _MAX_DIGITS))], np.int32)


def sides(state: State) -> dict[str, str]:
    """The side that sources are on, and the side that targets are on."""
    bipartite = state.mapping is not None and state.mapping.settings.graph == "bipartite"
    return {role: role if bipartite else "node" for role in ("source", "target")}


def recounted(state: State, part_store: PartStore) -> State:
    return counted(state.model_copy(update={"node_lists": [], "nodes": 0}), state.parts, part_store)[0]


def counted(state: State, added: Sequence[Part], part_store: PartStore) -> tuple[State, float | None]:
    """The state with the nodes of `added`, and the share of them that are new."""
    if not added:
        return state, None
    lists = state.node_lists
    known = parquet_files(part_store.path(part.name) for part in lists)
    with connect(spill=part_store.folders[0]) as connection:
        connection.execute("CREATE TABLE met (node VARCHAR, side VARCHAR)")
        met = 0
        for side in dict.fromkeys(sides(state).values()):
            roles = [role for role, its_side in sides(state).items() if its_side == side]
            _distinct(added, roles, part_store, connection).create_view("ids")
            met += _count(connection, f"INSERT INTO met SELECT node::VARCHAR, '{side}' FROM ids")
        new = met
        if lists:
            new -= _count(
                connection,
                f"DELETE FROM met USING {known} old WHERE met.node = old.node AND met.side = old.side",
            )
        if new:
            if len(lists) >= _MAX_LISTS:
                connection.execute(f"INSERT INTO met FROM {known}")
                lists = []
            path = part_store.new_path()
            connection.execute(f"COPY met TO {literal(path)}")
            lists = [*lists, Part(name=path.name, digest=file_digest(path), size=path.stat().st_size)]
    return state.model_copy(update={"node_lists": lists, "nodes": state.nodes + new}), new / met


def _distinct(
    parts: Sequence[Part], roles: list[str], part_store: PartStore, connection: duckdb.DuckDBPyConnection
) -> duckdb.DuckDBPyRelation:
    """Small whole numbers are ticked off in an array, several times faster than hashing them as text."""
    seen = np.zeros(10**_MAX_DIGITS, bool)  # takes memory only where it is written

    def tick_off(part: Part) -> int | None:
        largest = 0
        for ids in part_store.read(part, roles).columns:
            if (numbers := _small_numbers(as_text(ids))) is None:
                return None
            seen[numbers] = True
            largest = max(largest, int(numbers.max()))
        return largest

    if tick_off(parts[0]) is not None and None not in (largest := list(in_threads(tick_off, zip(parts)))):
        return connection.from_arrow(pa.table({"node": np.flatnonzero(seen[: max(largest) + 1])}))
    events = parquet_files(part_store.path(part.name) for part in parts)
    ids = " UNION ALL ".join(f"SELECT {role} AS node FROM {events}" for role in roles)
    return connection.sql(f"SELECT DISTINCT node FROM ({ids})")


def _small_numbers(ids: pa.Array) -> np.ndarray | None:
    """None unless each id is exactly how its number is written: 007 is not 7."""
    lengths = np.asarray(pc.binary_length(ids))
    if lengths.max() > _MAX_DIGITS or not all_digits(ids):
        return None
    numbers = np.asarray(ids.cast(pa.int32()))
    return numbers if (numbers >= _SMALLEST_OF_LENGTH[lengths]).all() else None


def _count(connection: duckdb.DuckDBPyConnection, statement: str) -> int:
    """The rows that a statement wrote or deleted."""
    return connection.execute(statement).fetchall()[0][0]

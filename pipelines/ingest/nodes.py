"""The optional node table: display names, text, features and its own columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..events import MARK, NAME, OWN, TEXT, WRITTEN
from . import rejects
from .cells import among, as_text, feature_matrix, flags
from .columns import first_rows, group
from .formats import Batch, read_source
from .ids import clean_ids, tidy_ids
from .mapping import ID_ROLES, Mapping
from .names import find
from .schemas import NODES, failures, own_failures, own_schema
from .settings import LogSettings, option
from .sources import list_sources

_DISPLAY_NAMES = ("name", "display_name", "title", "label", "description")
_SHARED = {"encoding", "node_features"}
MOST_TEXT_FIELDS = 16
MOST_CHARACTERS = 2000  # of one cell; the rest is cut off


def read_nodes(mapping: Mapping) -> pa.Table:
    """As `Events.nodes` describes it."""
    given = mapping.settings
    settings = LogSettings(header=True, query=given.node_query, **given.model_dump(include=_SHARED))
    batches = [
        each() for source in list_sources(given.nodes) for each in read_source(source, settings, narrowest=2)
    ]
    batches = [batch for batch in batches if len(batch.lines) or batch.broken]
    if not batches:
        raise InputError(f"The node table has no rows. Fill it, or leave out {option('nodes', 'FILE')}.")
    table = pa.concat_tables([_nodes(batch, mapping) for batch in batches], promote_options="default")
    _check_text_columns(batches, given.node_text or ())
    counts = table.group_by(["node", "side"], use_threads=False).aggregate([([], "count_all")])
    for node in counts.filter(pc.greater(counts["count_all"], 1))["node"][:1]:
        raise InputError(f"The node table lists {node.as_py()!r} more than once. Keep one row for each node.")
    return table


def _nodes(batch: Batch, mapping: Mapping) -> pa.Table:
    for line, reason, _ in batch.broken[:1]:
        raise InputError(
            f"Cannot read line {line} of the node table {batch.file}: {reason}. Mend or remove it."
        )
    columns = batch.table.column_names
    by_role = {role: find(getattr(mapping.settings, role), columns) for role in ID_ROLES}
    id_column = (
        find("node", columns) or find("id", columns) or by_role["source"] or by_role["target"] or columns[0]
    )
    texts = tidy_ids(batch.table[id_column])
    listed = flags(pc.not_equal(texts, ""))
    sides = _sides(batch, mapping, [role for role in ID_ROLES if by_role[role] == id_column], listed)
    anonymous = mapping.settings.anonymous or ()
    as_source, as_target = (
        clean_ids(texts, mapping.whole_ids.get(role, False), anonymous=anonymous) for role in ID_ROLES
    )
    nodes = {"node": pc.if_else(pc.equal(sides, "target"), as_target, as_source), "side": sides}
    listed = flags(pc.not_equal(nodes["node"], ""))  # a row for nobody must not become a candidate
    if name := next(filter(None, (find(name, columns) for name in _DISPLAY_NAMES)), None):
        nodes[NAME] = pc.utf8_trim_whitespace(as_text(batch.table[name]))
    if mapping.settings.node_text is not None:
        nodes |= _text(batch, mapping.settings.node_text, name)
    if mapping.settings.node_features:
        nodes["features"] = _features(batch, mapping.settings.node_features)
    table = pa.table(nodes)
    for column in _own_columns(columns, mapping.settings.node_features or ()):
        field = pa.field(OWN + column.lower(), pa.string(), metadata={WRITTEN: column, MARK: batch.mark})
        table = table.append_column(field, as_text(batch.table[column]))
    table = table.filter(listed)
    faults = failures(NODES, table)
    if checks := mapping.settings.node_checks:
        cells = pa.table({name: as_text(batch.table[name]) for name in columns}).filter(listed)
        faults = own_failures(own_schema(checks), cells, batch.mark) | faults
    for row, reason in sorted(faults.items())[:1]:
        fix = rejects.FIXES[reason] if reason == rejects.LOST_DIGITS else "Mend it."
        raise InputError(f"Line {batch.lines[listed][row]} of the node table {batch.file}: {reason}. {fix}")
    return table


def _own_columns(columns: list[str], features: tuple[str, ...]) -> list[str]:
    """All but the parts of a vector, which nobody filters by."""
    vectors = {column for name in features for column in group(name, columns)}
    return [column for column in columns if column not in vectors and column.lower() not in ("node", "side")]


def _sides(batch: Batch, mapping: Mapping, roles: list[str], listed: np.ndarray) -> pa.Array:
    if mapping.settings.graph != "bipartite":
        return pa.repeat("node", len(listed))
    if column := find("side", batch.table.column_names):
        sides = pc.utf8_lower(tidy_ids(batch.table[column]))
        if among(sides, ID_ROLES)[listed].all():
            return sides
    elif roles:
        return pa.repeat(roles[0], len(listed))
    raise InputError(
        f"The node table {batch.file} must say which side of a bipartite log each node is on. Name its id column "
        f"{mapping.settings.source} or {mapping.settings.target}, or give it a column side that holds source or "
        f"target.{first_rows(batch)}"
    )


def _features(batch: Batch, wanted: tuple[str, ...]) -> pa.Array:
    columns, names = batch.table.column_names, []
    for name in wanted:
        names += group(name, columns) or [find(name, columns) or ""]
        if not names[-1]:
            raise InputError(
                f"The node table {batch.file} has no column {name!r}. Choose from: {', '.join(columns)}."
            )
    return feature_matrix(batch.table.select(names), batch.mark)


def _text(batch: Batch, wanted: tuple[str, ...], display_name: str | None) -> dict[str, pa.Array]:
    """One of several files may lack a column: customers have no brand."""
    if not wanted:
        return {TEXT: pa.nulls(len(batch.table), pa.string())}
    return {
        TEXT + (NAME if column == display_name else name.lower()): pc.utf8_slice_codeunits(
            as_text(batch.table[column]), 0, MOST_CHARACTERS
        )
        for name in wanted
        if (column := find(name, batch.table.column_names))
    }


def _check_text_columns(batches: list[Batch], wanted: tuple[str, ...]) -> None:
    if len(wanted) > MOST_TEXT_FIELDS:
        raise InputError(
            f"node_text names {len(wanted)} columns, and the limit is {MOST_TEXT_FIELDS}. Join some into one."
        )
    columns = list(dict.fromkeys(name for batch in batches for name in batch.table.column_names))
    for name in wanted:
        if not find(name, columns):
            raise InputError(f"The node table has no column {name!r}. Choose from: {', '.join(columns)}.")

"""How later events join a model's history."""

import numpy as np
import pyarrow as pa

from ..clock import require_span
from ..errors import InputError
from ..events import Events
from ..graph import EventLog, Schema
from ..graph.arrays import feature_matrix
from ..graph.catalogue import text_fields
from ..graph.encoding import add_node_table, encode_events, number_nodes
from ..training.model import Model

PLAUSIBLE_SPANS = 20


def selected(
    events: Events, where: str | None = None, goal: str | None = None, value: str | None = None
) -> Events:
    if not isinstance(events, Events):
        raise InputError(
            f"Expected events, not a {type(events).__name__}. Read them with tidegraph.read_events."
        )
    if where in (None, events.where) and goal in (None, events.goal) and value in (None, events.value):
        return events
    from ..ingest import select

    return select(events, where, goal, value)


def take_in(model: Model, events: Events) -> None:
    """Events older than the newest observed one land in order, and the state is rebuilt."""
    events = selected(events, *model.settings.selection)
    if not len(events) and events.nodes is None:
        return
    history = model.history
    check_columns(model.schema, events, history.last_node_table)
    if len(events):
        _check_times(model, events)
    ends = number_nodes(events.table, history.nodes)
    if add_node_table(history, events.nodes, model.schema):
        model.reread_nodes()
    later = encode_events(events.table, ends, model.schema)
    in_order = not len(history) or not len(later) or later.time[0] >= history.log.time[-1]
    history.append(later)
    if not in_order:
        replace_log(model, history.log[np.argsort(history.log.time, kind="stable")])


def replace_log(model: Model, log: EventLog) -> None:
    model.attach(model.history.with_log(log))


def check_columns(schema: Schema, events: Events, checked: pa.Table | None = None) -> None:
    """`checked` is a node table that need not be looked at again."""
    if events.graph != schema.graph:
        raise InputError(
            f"The model is for a {schema.graph} log, not a {events.graph} one. Use graph={schema.graph!r}."
        )
    if schema.feature_names and events.feature_names != schema.feature_names:
        raise InputError(
            f"The model needs the features {list(schema.feature_names)}. Name them, in that order."
        )
    if schema.kinds and "kind" not in events.table.column_names:
        raise InputError(
            "The model was trained with event kinds. Name the column that holds them with kind=."
        )
    if events.nodes is checked:
        return
    given = text_fields(events.nodes)
    if schema.text_fields and given and set(given).isdisjoint(schema.text_fields):
        raise InputError(f"The model needs the text in {list(schema.text_fields)}. Name that in node_text.")
    width = schema.node_scaler.width
    if width and feature_matrix(events.nodes).shape[1] not in (0, width):
        raise InputError(f"The model needs {width} node features. Use the same node columns.")


def _check_times(model: Model, events: Events) -> None:
    schema, observed = model.schema, model.history.log.time
    first, last = (events.table["time"][end].as_py() for end in (0, -1))
    require_span(min([first, *observed[:1]]), max([last, *observed[-1:]]))
    # Plain seconds may read as steps in one part of a log and as calendar time in the next; their ticks agree.
    distance = abs(first - schema.trained_until)
    if events.clock.calendar != schema.clock.calendar and distance > PLAUSIBLE_SPANS * schema.span:
        raise InputError(
            "These times are not on the model's clock. Write them as in its log, with the same time_unit."
        )

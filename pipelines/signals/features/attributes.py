"""Features from the log's own columns. How many there are depends on the log, so they end the row."""

import numpy as np

from ...graph import Schema
from ..compiled import inlined
from ..tallies import IN, OUT, Stream, Tallies, own_node_columns

# The blocks of event columns, and their number. Each has a column for every event feature, then for every kind.
PAIR_LAST, REVERSE_LAST, SOURCE_LAST, TARGET_MEAN, EVENT_BLOCKS = range(5)
# The columns of each node feature, and their number.
OF_SOURCE, OF_TARGET, PRODUCT, NODE_COLUMNS = range(4)


def attribute_columns(schema: Schema) -> dict[str, str]:
    """Their names, with their signals."""
    of_event = [*(f"feature {number}" for number in range(schema.event_scaler.width))]
    of_event += [f"kind {number}" for number in range(len(schema.kinds))]
    blocks = ("pair_last", "reverse_last", "source_last", "target_mean")
    return {f"{block}[{name}]": "Event kinds and features" for block in blocks for name in of_event} | {
        f"{name}[feature {number}]": "Node features"
        for number in range(own_node_columns(schema))
        for name in ("of_source", "of_target", "product")
    }


@inlined
def write_attributes(
    row: np.ndarray,
    tallies: Tallies,
    stream: Stream,
    pair: np.record,
    reverse: np.record,
    source: int,
    target: int,
) -> None:
    """`row` begins at the first of these columns."""
    out, features = tallies.roles[source, OUT], stream.features.shape[1]
    width = features + stream.kinds
    for block, event, events in (
        (PAIR_LAST, pair.event, pair.events),
        (REVERSE_LAST, reverse.event, reverse.events),
        (SOURCE_LAST, out.event, out.events),
    ):
        for column in range(features):
            row[block * width + column] = stream.features[event, column] if events else 0.0
        for kind in range(stream.kinds):
            row[block * width + features + kind] = events > 0 and stream.kind[event] == kind + 1
    for column in range(width):
        mean = tallies.received[target, column] / (tallies.roles[target, IN].events + 2)
        row[TARGET_MEAN * width + column] = mean
    for column in range(stream.own_node_columns):
        of_source, of_target = stream.node_features[source, column], stream.node_features[target, column]
        first = EVENT_BLOCKS * width + NODE_COLUMNS * column
        row[first + OF_SOURCE], row[first + OF_TARGET] = of_source, of_target
        row[first + PRODUCT] = of_source * of_target

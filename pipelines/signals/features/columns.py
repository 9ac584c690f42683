"""Where each feature stands in a row: the groups' fields in order, the log's own attributes, and likeness."""

from ...graph import Schema
from ..content import content_fields
from .attributes import attribute_columns
from .calendar import CalendarAffinity
from .likeness import Likeness
from .nodes import SourceActivity, TargetActivity, TargetPopularity
from .pairs import PairHistory, ReverseHistory
from .paths import Paths, Transitions
from .similarity import Similarity
from .window import WindowCounts
from .writing import column_names, writer

# Each group with the signal that reports call it. Formats 1 and 2 depend on this order, so a new group goes last.
# No feature of a group is negative, and the ranker takes log(1 + x) of each.
GROUPS: dict[type, str] = {
    SourceActivity: "The source's own activity",
    PairHistory: "The pair's own history",
    ReverseHistory: "Contact in the other direction",
    TargetPopularity: "The target's popularity",
    TargetActivity: "The target's own activity",
    Paths: "Paths through partners",
    Transitions: "What tends to follow",
    Similarity: "Similar tastes",
    CalendarAffinity: "Hour and weekday",
    WindowCounts: "Picked close together",
}


COLUMN = {
    name: column for column, name in enumerate(name for group in GROUPS for name in column_names(group))
}
NAMED_COLUMNS = len(COLUMN)


write = writer(lambda group: COLUMN[column_names(group)[0]])


def columns(schema: Schema) -> dict[str, str]:
    """The name of every column of a row, in order, with its signal."""
    named = {name: signal for group, signal in GROUPS.items() for name in column_names(group)}
    return named | attribute_columns(schema) | likeness_columns(schema)


def likeness_columns(schema: Schema) -> dict[str, str]:
    return {
        f"{name}[{field}]": "Likeness in the catalogue"
        for field in content_fields(schema)
        for name in column_names(Likeness)
    }

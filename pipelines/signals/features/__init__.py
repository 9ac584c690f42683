"""The features of a pair at a time. Training and serving both get them here.

A group of features is a NamedTuple, whose fields are its columns, and a function beside it that computes one.
To add a group, list it in `columns.GROUPS`, and `write` it in `rows.fill_rows`.
"""

from .columns import COLUMN, NAMED_COLUMNS, columns
from .rows import fill_rows

__all__ = ["COLUMN", "NAMED_COLUMNS", "columns", "fill_rows"]

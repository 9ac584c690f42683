"""Query results as plain values, whole or a page at a time."""

from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

Row = dict[str, Any]
ROWS_ON_PAGE = 50


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    number: int  # from 1
    total: int  # rows on all pages

    @property
    def first(self) -> int:
        return (self.number - 1) * ROWS_ON_PAGE + 1

    @property
    def last_number(self) -> int:
        return _pages(self.total)


def rows(db: DuckDBPyConnection, query: str, **parameters: Any) -> list[Row]:
    return db.sql(query, params=parameters).to_arrow_table().to_pylist()


def page_of(db: DuckDBPyConnection, query: str, order: str, asked: str, **parameters: Any) -> Page:
    """`asked` comes from an address, so whatever is no page of these rows gives the nearest one."""
    [counted] = rows(db, f"SELECT count(*) AS total FROM ({query})", **parameters)
    number = min(max(int(asked[:15]) if asked.isdecimal() else 1, 1), _pages(counted["total"]))
    part = f"{query} ORDER BY {order} LIMIT {ROWS_ON_PAGE} OFFSET {(number - 1) * ROWS_ON_PAGE}"
    return Page(rows(db, part, **parameters), number, counted["total"])


def _pages(total: int) -> int:
    return max(-(-total // ROWS_ON_PAGE), 1)

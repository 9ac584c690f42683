"""What tests of reading and storing logs share."""

from datetime import UTC, datetime

SECOND = 10**9


def rows(events, *columns):
    return list(
        zip(
            *(events.table[name].to_pylist() for name in columns or ("source", "target", "time")), strict=True
        )
    )


def utc(*fields):
    return int(datetime(*fields, tzinfo=UTC).timestamp()) * SECOND

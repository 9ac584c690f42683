"""Ids as callers pass them."""

from collections.abc import Iterable
from typing import Any

from ..errors import InputError


def as_ids(ids: Any) -> list[str]:
    """One id or many, from a list, an array or a column, as text."""
    if hasattr(ids, "to_pylist"):
        ids = ids.to_pylist()
    many = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
    return [_text(value) for value in (ids if many else [ids])]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    if value is None or isinstance(value, bytes | Iterable) or str(value) in ("nan", "<NA>"):
        raise InputError(f"{value!r} is not an id. Give each id as text or as a whole number.")
    return str(value)

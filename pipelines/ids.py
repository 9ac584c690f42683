"""How an id is read, whether it comes from a log, a list, a flag or a request."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .errors import InputError

_SURROGATE = re.compile(r"[\ud800-\udfff]")  # what an argument that is not UTF-8 decodes to


def as_ids(ids: Any) -> list[str]:
    """One id or many, from a list, an array or a column, as text."""
    if hasattr(ids, "to_pylist"):
        ids = ids.to_pylist()
    many = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
    return [_text(value) for value in (ids if many else [ids])]


def _text(value: Any) -> str:
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise InputError(f"{value!r} is not an id. Give each id as UTF-8 text.")
        return value
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    if value is None or isinstance(value, bytes | Iterable) or str(value) in ("nan", "<NA>"):
        raise InputError(f"{value!r} is not an id. Give each id as text or as a whole number.")
    return str(value)


def tidy(texts: pa.Array) -> pa.Array:
    """Without surrounding spaces, and with accents composed as most systems store them."""
    coded = pc.utf8_trim_whitespace(texts).dictionary_encode()
    composed = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
    return pa.array(composed, pa.string()).take(coded.indices)


def has_number_format(texts: pa.Array, decimal_mark: str) -> pa.Array:
    """Which are whole numbers in a number format: 17850.0, 17850,00, 17,850, or a decimal's 0E-10."""
    return pc.match_substring_regex(texts, rf"^-?\d+[.,]0+$|^0E-\d+$|{_grouped(decimal_mark)}")


def without_number_format(texts: pa.Array, decimal_mark: str) -> pa.Array:
    formatted = has_number_format(texts, decimal_mark)
    if not formatted.true_count:
        return texts
    plain = pc.replace_substring_regex(texts, r"[.,]0+$|E-\d+$", "")
    if (grouped := pc.match_substring_regex(texts, _grouped(decimal_mark))).true_count:
        plain = pc.if_else(grouped, pc.replace_substring_regex(texts, r"[.,]0{1,2}$|[^\d-]", ""), plain)
    return pc.if_else(formatted, plain, texts)


def _grouped(decimal_mark: str) -> str:
    separators = rf"{'.' if decimal_mark == ',' else ','} \x{{a0}}\x{{202f}}"
    return rf"^-?[1-9]\d{{0,2}}([{separators}]\d{{3}})+([.,]0{{1,2}})?$"


class StoredIds:
    """The ids of one side of a log, to be found by any spelling that ingest would store as one of them."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = ids  # not copied, so that it follows a vocabulary as that grows
        self._are_numbers, self._judged_among = False, 0

    def match(self, given: list[str]) -> list[str]:
        """Each id as it is stored, or would be. One that is stored exactly as given stays as it is."""
        missing = list({name for name in given if name not in self._ids})
        if not missing:
            return given
        texts = tidy(pa.array(missing, pa.string()))
        # No file says which decimal mark is meant, so the point goes first, as in a log: 17,000 is 17000.
        numbers = without_number_format(without_number_format(texts, "."), ",")
        found = {
            name: text if text == number or text in self._ids or not self._mostly_numbers() else number
            for name, text, number in zip(missing, texts.to_pylist(), numbers.to_pylist(), strict=True)
        }
        return [found.get(name, name) for name in given]

    def _mostly_numbers(self) -> bool:
        """Whether most ids are whole numbers, and ingest left none in a number format.

        Models and tables do not record how their log was read. Looking takes a pass over all ids, so the
        answer stands until they have doubled.
        """
        if len(self._ids) > 2 * self._judged_among:
            ids = pa.array(list(self._ids), pa.string())
            most = pc.match_substring_regex(ids, r"^-?\d+$").true_count > len(ids) / 2
            self._are_numbers = most and not has_number_format(ids, ".").true_count
            self._judged_among = len(ids)
        return self._are_numbers

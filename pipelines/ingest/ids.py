"""Ids stay text. Only what spreadsheets and data frames did to them is undone."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..ids import has_number_format, tidy, without_number_format
from .cells import (
    BLANKS,
    NULLS,
    Mark,
    all_digits,
    among,
    as_text,
    flags,
    matches,
    may_hold,
    one_array,
    raw_bytes,
)
from .evidence import Evidence

_OTHER_IDS_TOLERATED = 0.01
_IN_NUMBER_FORMATS = (*"., \u00a0\u202f", "0E-")


def tidy_ids(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`tidy` for a column of any type, with a short cut for ASCII."""
    texts = id_texts(one_array(column))
    if raw_bytes(texts).max(initial=0) < 128:
        return pc.ascii_trim_whitespace(texts) if may_hold(texts, " \t\n") else texts
    return tidy(texts)


def id_type(column: pa.Array | pa.ChunkedArray) -> str | None:
    """`decimal` or `binary`, whose text takes a choice."""
    return next((kind for kind in ("decimal", "binary") if kind in str(column.type).partition("<")[0]), None)


def id_texts(column: pa.Array) -> pa.Array:
    """Each id's text depends on its value alone, not on its column's scale or its neighbours."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if kind := id_type(column):
        coded = (column if kind == "binary" else as_text(column)).dictionary_encode()
        texts = map(binary_text if kind == "binary" else decimal_text, coded.dictionary.to_pylist())
        return as_text(pa.array(texts, pa.string()).take(coded.indices))
    if column.type == pa.float32() and (rounded := abs(np.asarray(column)) >= 2**24).any():
        # These have lost digits, and the notation has them rejected for that.
        return pc.if_else(rounded, np.char.mod("%e", np.asarray(column)), as_text(column))
    return as_text(column)


def binary_text(value: bytes) -> str:
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else value.hex()


def decimal_text(text: str) -> str:
    plain = f"{Decimal(text):f}" if "E" in text else text
    return plain.rstrip("0").rstrip(".") if "." in plain else plain


def survey_ids(texts: pa.Array, mark: Mark, role: str, rows: np.ndarray, evidence: Evidence) -> bool:
    """Whether `clean_ids` may have anything to do."""
    if all_digits(texts):
        evidence.note(f"{role} whole", rows)
        return False
    whole, blank, formatted = flags(pc.ascii_is_decimal(texts)), among(texts, BLANKS), _formatted(texts, mark)
    evidence.note("lost digits", lost_digits(texts))
    evidence.note(f"{role} whole", (whole | formatted) & rows)
    evidence.note(f"{role} other", ~(whole | formatted | blank) & rows)
    if is_untidy := bool(blank.any() or formatted.any()):
        evidence.note(f"{role} blank word", blank & ~among(texts, ["", *NULLS]), texts)
        evidence.note(f"{role} depends", formatted | (blank & flags(pc.not_equal(texts, ""))))
    return is_untidy


def _formatted(texts: pa.Array, mark: Mark) -> np.ndarray:
    if not may_hold(texts, _IN_NUMBER_FORMATS):
        return np.zeros(len(texts), bool)
    return flags(has_number_format(texts, mark))


def are_whole_numbers(role: str, evidence: Evidence) -> bool:
    return evidence[f"{role} other"] <= _OTHER_IDS_TOLERATED * evidence[f"{role} whole"]


def clean_ids(
    texts: pa.Array, whole_numbers: bool, mark: Mark = ".", anonymous: Sequence[str] = ()
) -> pa.Array:
    """Among whole numbers, `17850.0` is 17850 and `NA` is nobody. Among words, `NA` may be Namibia."""
    if not anonymous and all_digits(texts):
        return texts
    if whole_numbers and may_hold(texts, _IN_NUMBER_FORMATS):
        texts = without_number_format(texts, mark)
    nobody = among(texts, [*(BLANKS if whole_numbers else NULLS), *anonymous])
    return pc.if_else(nobody, "", texts) if nobody.any() else texts


def lost_digits(texts: pa.Array) -> np.ndarray:
    """`1.23457E+15` was a long id once, and would now merge many."""
    if not may_hold(texts, "+"):
        return np.zeros(len(texts), bool)
    return matches(texts, r"^-?\d([.,]\d+)?[eE]\+\d\d$")

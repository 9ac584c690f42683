"""Columns of any type as text, and text as numbers."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Mark = Literal[".", ",", ""]  # a file's decimal mark; empty where the file leaves it open
# How databases, data frames and analytics tools write a missing value. The others may be words: NA is Namibia.
_OF_DATABASES = [form.format(word) for form in ("{}", "({})", "[{}]", "<{}>") for word in ("NULL", "null")]
_OF_DATABASES += ["Null", "<nil>", "\\N", "__HIVE_DEFAULT_PARTITION__"]
_OF_FRAMES = ("None", "NaN", "nan", "NaT", "<NA>", "#N/A", "N/A", "n/a")
NULLS = (*_OF_DATABASES, *_OF_FRAMES, "(not set)", "(none)", "(blank)", "(Blank)", "undefined")
BLANKS = ("", "NA", "-", *NULLS)

PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$"
COMMA_DECIMAL = r"^[-+]?(\d{1,3}(\.\d{3})+|\d*),\d+([eE][-+]?\d{1,3})?$"
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_POINT_GROUPS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"
_COMMA_GROUPS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array of strings, empty where a value is missing. The float 17850.0 is written 17850."""
    column = one_array(column)
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary_decode())
    if pa.types.is_duration(column.type):  # as seconds, whatever unit the frame keeps
        per_second = np.timedelta64(1, "s") / np.timedelta64(1, column.type.unit)
        return as_text(pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), per_second))
    texts = None if isinstance(column, pa.ExtensionArray) else try_cast(column, pa.string())
    if texts is None:  # UUIDs, intervals, and bytes that are not text
        values = (value.hex() if isinstance(value, bytes) else value for value in python_values(column))
        return pa.array(["" if value is None else str(value) for value in values], pa.string())
    if pa.types.is_floating(column.type):
        values = column.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
        digits = pc.if_else(whole, values, 0.0).cast(pa.int64()).cast(pa.string())
        texts = pc.if_else(pc.is_nan(values), "", pc.if_else(whole, digits, texts))
    return texts.fill_null("") if texts.null_count else texts


def python_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """All None where Python cannot hold one, such as the year 294276: the column may well be unused."""
    try:
        return column.to_pylist()
    except (OverflowError, ValueError, KeyError):
        return [None] * len(column)


def flags(mask: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(mask.fill_null(False) if mask.null_count else mask)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(texts, pattern))


def among(texts: pa.Array, values: object) -> np.ndarray:
    return flags(pc.is_in(texts, pa.array(values, pa.string())))


def raw_bytes(texts: pa.Array) -> np.ndarray:
    """All the strings, end to end. Looking at them at once spares most columns a pass string by string."""
    _, offsets, data = texts.buffers()
    if data is None or not len(texts):
        return np.zeros(0, np.uint8)
    start, end = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return np.frombuffer(data, np.uint8)[start:end]


def may_hold(texts: pa.Array, pieces: Iterable[str]) -> bool:
    content = raw_bytes(texts).tobytes()
    return any(piece.encode() in content for piece in pieces)


def all_digits(texts: pa.Array) -> bool:
    """Whether every string is one or more of 0 to 9."""
    content = raw_bytes(texts)
    if not len(content) or content.min() < ord("0") or content.max() > ord("9"):
        return False
    return bool(np.asarray(pc.binary_length(texts)).all())


def try_cast(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow converts a clean column quickly, but fails slowly, so the first values go ahead."""
    try:
        column[:8].cast(kind)
        return column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def plain_numbers(texts: pa.Array, mark: Mark) -> pa.Array:
    """`1.234,5`, `1 234,5` and `1,234.5` as `1234.5`; null where the text is no number or could be two."""
    if mark == "." and try_cast(texts, pa.float64()) is not None:
        return texts
    texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "−", "-")
    texts = pc.replace_substring_regex(texts, "[ \u00a0\u202f'’](\\d{3})\\b", r"\1")
    unclear = matches(texts, EITHER_WAY)
    european = matches(texts, COMMA_DECIMAL) | matches(texts, _POINT_GROUPS)
    european &= ~unclear | (mark == ",")
    swapped = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    ungrouped = pc.if_else(matches(texts, _COMMA_GROUPS), pc.replace_substring(texts, ",", ""), texts)
    plain = pc.if_else(european, swapped, ungrouped)
    return pc.if_else(matches(plain, PLAIN) & (~unclear | bool(mark)), plain, None)


def numbers(column: pa.Array | pa.ChunkedArray, mark: Mark) -> np.ndarray:
    """Float64, with true as 1 and false as 0, and NaN for whatever else is no number."""
    texts = as_text(column)
    values = try_cast(texts, pa.float64()) if mark == "." else None
    if values is not None:
        return np.asarray(values)
    truths = pc.index_in(pc.ascii_lower(texts), pa.array(["false", "true"])).cast(pa.float64())
    return np.asarray(pc.coalesce(plain_numbers(texts, mark).cast(pa.float64()), truths).fill_null(np.nan))


def feature_matrix(table: pa.Table, mark: Mark) -> pa.Array:
    """The columns of `table` as one fixed-size list of float32."""
    matrix = np.empty((table.num_rows, table.num_columns), np.float32)
    with np.errstate(over="ignore"):  # too large a number becomes infinity, which validation refuses
        for position, column in enumerate(table.columns):
            matrix[:, position] = numbers(column, mark)
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), table.num_columns)


def all_finite(features: pa.Array | pa.ChunkedArray) -> np.ndarray:
    values = np.asarray(pc.list_flatten(features))
    return np.isfinite(values).reshape(-1, features.type.list_size).all(axis=1)


def joined(table: pa.Table) -> pa.Array:
    """Each row as one line of text."""
    return pc.binary_join_element_wise(*map(as_text, table.columns), ",")

"""JSON, a record a line or as one document. Python parses it, because Arrow and DuckDB round its numbers."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError
from ..limits import MAX_JSON_DOCUMENT
from ..settings import LogSettings
from .batch import Batch, Broken, Pending
from .nested import columns_of, text_of, unnested

INVALID = "not a JSON object"
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_VALUE = re.compile(r"(?:[\s,]|(?://|#|```).*)*+(?=.)")  # up to the next one


def read_json_lines(blocks: Iterator[tuple[int, str]], file: str, settings: LogSettings) -> Iterator[Pending]:
    for line, text in blocks:
        yield partial(_lines_batch, text, line, file, settings)


def read_json_document(
    blocks: Iterator[tuple[int, str]], file: str, settings: LogSettings
) -> Iterator[Pending]:
    """An array, or indented objects."""
    text, values, end = "", [], 0
    for _, block in blocks:
        if len(text := text + block) > MAX_JSON_DOCUMENT:
            raise InputError(f"{file} is JSON of over {MAX_JSON_DOCUMENT:,} characters. Export JSON lines.")
    while start := _VALUE.match(text, end):
        value, end = _DECODER.raw_decode(text, start.end())
        values += value if isinstance(value, list) else [value]
    yield partial(_batch, list(enumerate(values, 1)), file, settings)


def _lines_batch(text: str, first_line: int, file: str, settings: LogSettings) -> Batch:
    values = []
    for number, line in enumerate(text.split("\n"), first_line):
        if (content := line.strip().removesuffix(",")) and not content.startswith(("//", "#", "```")):
            try:
                values.append((number, _DECODER.decode(content)))
            except json.JSONDecodeError:
                values.append((number, line))
    return _batch(values, file, settings)


def _batch(values: list[tuple[int, Any]], file: str, settings: LogSettings) -> Batch:
    records = {line: value for line, value in values if isinstance(value, dict)}
    broken = [Broken(line, INVALID, text_of(value)) for line, value in values if line not in records]
    batch = unnested(columns_of(records.values(), file), np.array(list(records), np.int64), file, settings)
    return replace(batch, broken=broken, sparse=True)

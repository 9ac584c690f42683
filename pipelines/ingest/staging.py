"""Raw logs into Parquet parts, in one pass wherever the first rows read like the rest."""

import hashlib
from collections.abc import Container, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ..errors import InputError
from .columns import settle_columns
from .conversion import convert
from .evidence import Evidence
from .formats import Batch, Pending, is_database, read_source
from .mapping import Mapping
from .nodes import read_nodes
from .parts import Part, Shelf
from .settings import LogSettings, option
from .sources import Source, list_sources, readable
from .threads import in_threads

_TRIAL_ROWS = 2000
_READ_WITH = {"anonymous", "keep_outliers", "decimal", "separator", "header", "sheet"}


class Log(BaseModel):
    name: str
    stamp: str | None  # of its content and of how it is read


class Staged(BaseModel):
    mapping: Mapping
    logs: list[Log] = []  # those read; a part's `position` points here
    skipped: list[Log] = []
    parts: list[Part] = []
    rejects: list[Part] = []
    nodes: Part | None = None
    notes: list[str] = []


def stage(
    logs: Any,
    settings: LogSettings,
    shelf: Shelf,
    remembered: Mapping | None = None,
    known: Container[str] = (),
) -> Staged:
    """Files whose stamps are `known` are skipped."""
    mapping = (remembered or Mapping()).given(settings)
    sources = list_sources(logs)
    is_known = [_log(source, mapping).stamp in known for source in sources]
    skipped = [_log(source, mapping) for source, skip in zip(sources, is_known, strict=True) if skip]
    sources = [source for source, skip in zip(sources, is_known, strict=True) if not skip]
    if sources:
        staged = _stage_sources(sources, mapping, settings, shelf)
    elif remembered:
        roles = {name: getattr(remembered.settings, name) for name in remembered.aliases}
        mapping, _ = settle_columns(_no_rows(remembered), mapping.having(**roles), settings)
        staged = Staged(mapping=mapping)
    else:
        raise InputError("There is no log to read. Name a file, a folder, a glob or a URL.")
    if settings.nodes is not None:
        staged.nodes = shelf.write(read_nodes(staged.mapping), Part())
    staged.mapping, staged.skipped = staged.mapping.having(nodes=None), skipped
    return staged


def _log(source: Source, mapping: Mapping) -> Log:
    if source.stamp is None or is_database(source):
        return Log(name=source.name, stamp=None)
    described = f"{source.name}\n{source.stamp}\n{mapping.settings.model_dump_json(include=_READ_WITH)}"
    return Log(name=source.name, stamp=hashlib.sha256(described.encode(errors="replace")).hexdigest()[:32])


def _no_rows(mapping: Mapping) -> Batch:
    return Batch(
        "The stored log", pa.table({name: pa.array([], pa.string()) for name in mapping.columns}), np.zeros(0)
    )


def _stage_sources(sources: list[Source], mapping: Mapping, given: LogSettings, shelf: Shelf) -> Staged:
    """Choices that take the whole log are tried on its first rows. Should the rest disagree, read it again."""
    reading = mapping.settings
    head, first = _first_rows(sources, reading)
    mapping, notes = settle_columns(first, mapping, given)
    trial = mapping
    with suppress(InputError):
        trial = mapping.decided(_trial_evidence(first, mapping, given))
    parts, rejects, evidence = _convert_all(_pending(sources, reading, head), trial, given, shelf)
    decided = mapping.decided(evidence)
    if not trial.reads_like(decided, evidence):
        for part in parts + rejects:
            shelf.path(part.name).unlink()
        parts, rejects, _ = _convert_all(_pending(sources, reading), decided, given, shelf)
    notes += _notes(mapping, decided, evidence, first)
    logs = [_log(source, decided) for source in sources]
    return Staged(mapping=decided, logs=logs, parts=parts, rejects=rejects, notes=notes)


def _first_rows(sources: list[Source], settings: LogSettings) -> tuple[dict[tuple[int, int], Batch], Batch]:
    """The first batch with rows, and where it stands, so that it is parsed only once."""
    problem = ""
    for position, source in enumerate(sources):
        with closing(read_source(source, settings)) as batches:
            for number, pending in enumerate(batches):
                batch = pending()
                if len(batch.lines):
                    return {(position, number): batch}, batch
                for line, reason, _ in batch.broken[:1]:
                    problem = problem or f" ({batch.file}, line {line}: {reason})"
    others = f", nor in the {len(sources) - 1} other files" if len(sources) > 1 else ""
    raise InputError(f"There is no usable row in {sources[0].name}{others}{problem}. Check the export.")


def _trial_evidence(first: Batch, mapping: Mapping, given: LogSettings) -> Evidence:
    some = replace(first, table=first.table[:_TRIAL_ROWS], lines=first.lines[:_TRIAL_ROWS], broken=[])
    return convert(some, mapping, given).evidence


def _pending(
    sources: list[Source], settings: LogSettings, parsed: dict[tuple[int, int], Batch] | None = None
) -> Iterator[tuple[int, Pending | Batch]]:
    for position, source in enumerate(sources):
        for number, pending in enumerate(read_source(source, settings)):
            yield position, (parsed or {}).get((position, number), pending)


def _convert_all(
    work: Iterator[tuple[int, Pending | Batch]], mapping: Mapping, given: LogSettings, shelf: Shelf
) -> tuple[list[Part], list[Part], Evidence]:
    def convert_one(position: int, pending: Pending | Batch) -> tuple[list[Part], list[Part], Evidence]:
        batch = pending if isinstance(pending, Batch) else pending()
        with readable(batch.file):
            converted = convert(batch, mapping, given)
        origin = Part(file=batch.file, position=position, mark=batch.mark)
        events = [shelf.write(converted.events, origin)] if converted.events.num_rows else []
        return events, [shelf.write(table, origin) for table in converted.rejected], converted.evidence

    parts, rejects, evidence = [], [], Evidence()
    for more_parts, more_rejects, more_evidence in in_threads(convert_one, work):
        parts += more_parts
        rejects += more_rejects
        evidence.add(more_evidence)
    return parts, rejects, evidence


def _notes(before: Mapping, after: Mapping, evidence: Evidence, first: Batch) -> list[str]:
    notes = []
    unit, day_first = after.settings.time_unit, after.settings.day_first
    if unit != before.settings.time_unit:
        hint = f" If they are seconds, add {option('time_unit', 's')}." if unit == "steps" else ""
        notes.append(
            f"Inferred {option('time_unit', unit)} from times such as {evidence.examples['numbers']}.{hint}"
        )
    if day_first != before.settings.day_first:
        order = "day first" if day_first else "month first"
        notes.append(f"Read dates with the {order}, because of {evidence.examples[order]}.")
    if first.mark == "," and before.settings.decimal is None:
        notes.append(f"Read the numbers of {first.file} with a decimal comma.")
    return notes

"""Raw logs into Parquet parts, in one pass wherever the first rows read like the rest."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ..errors import InputError
from .columns import settle_columns
from .conversion import convert
from .evidence import Evidence
from .feeds.feed import Cursor, Feed, Update
from .feeds.network import retried
from .filling import filled_down
from .formats import Batch, Pending, is_database, read_source
from .mapping import ID_ROLES, Mapping
from .parts import Part, PartStore
from .settings import LogSettings, option
from .sources import File, Source, digest, list_sources, readable
from .threads import in_threads
from .times import refuse_possible_dates

Work = Iterator[tuple[int, Pending | Batch]]  # each with the position of its log
_TRIAL_ROWS = 2000
_READ_WITH = {"anonymous", "keep_outliers", "decimal", "separator", "header", "sheet"}
# While these are unset, the stamps of files are those that earlier releases gave them.
_LATER_READ_WITH = {"split", "fill_down", "time_format", "quote", "escape"}


class StagedFile(BaseModel):
    name: str
    stamp: str | None  # of its content and of how it is read
    export: str = ""  # shared by files that count as one
    update: Update | None = None  # of a feed


class Staged(BaseModel):
    mapping: Mapping
    logs: list[StagedFile] = []  # those read; a part's `position` points here
    skipped: list[StagedFile] = []
    parts: list[Part] = []
    rejects: list[Part] = []
    nodes: Part | None = None
    cut_short: list[str] = []  # stored parts whose last row turned out to be half a line
    cursors: dict[str, Cursor] = {}  # where the feeds that were read go on
    rejected_kinds: dict[str, int] = {}
    has_rounded_ids: bool = False
    notes: list[str] = []

    def skipping(self, stamps: Container[str]) -> Self:
        """As if the logs with these stamps had not been read."""
        read = [position for position, log in enumerate(self.logs) if log.stamp not in stamps]
        positions = {old: new for new, old in enumerate(read)}

        def kept(parts: list[Part]) -> list[Part]:
            return [
                part.model_copy(update={"position": positions[part.position]})
                for part in parts
                if part.position in positions
            ]

        return self.model_copy(
            update={
                "logs": [self.logs[position] for position in read],
                "skipped": self.skipped + [log for log in self.logs if log.stamp in stamps],
                "parts": kept(self.parts),
                "rejects": kept(self.rejects),
            }
        )


@dataclass(frozen=True)
class Stored:
    """What staging needs to know of the store that the rows will join."""

    mapping: Mapping | None
    parts: Sequence[Part]
    stamps: Container[str]  # of the files to skip
    is_whole: Callable[[], bool] = lambda: True  # a damaged store skips none, so that they can mend it
    cursors: dict[str, Cursor] = field(default_factory=dict)


def stage(logs: Any, settings: LogSettings, part_store: PartStore, stored: Stored | None = None) -> Staged:
    def attempt() -> Staged:
        with ExitStack() as connections:
            return _stage(logs, settings, part_store, stored, connections)

    return retried(attempt)


def _stage(
    logs: Any, settings: LogSettings, part_store: PartStore, stored: Stored | None, connections: ExitStack
) -> Staged:
    remembered = stored.mapping if stored else None
    mapping = (remembered or Mapping()).given(settings)
    listed = [(source, _log(source, mapping)) for source in list_sources(logs)]
    keys = {source: _cursor_key(source, mapping) for source, _ in listed if isinstance(source, Feed)}
    known: Container[str] = ()
    cursors = {}
    if stored and (keys or any(log.stamp in stored.stamps for _, log in listed)) and stored.is_whole():
        known, cursors = stored.stamps, stored.cursors
    feeds = [
        feed for feed, key in keys.items() if feed.resume(cursors.get(key), mapping.settings, connections)
    ]
    sources = [
        source
        for source, log in listed
        if (source in feeds if isinstance(source, Feed) else log.stamp not in known)
    ]
    skipped = [log for _, log in listed if log.stamp in known]
    if sources:
        staged = _stage_sources(sources, mapping, settings, part_store, is_whole_log=stored is not None)
        staged.cut_short = _cut_short(stored.parts if stored else (), sources, mapping.settings)
        for feed in feeds if stored else ():
            times = [part.last for part in staged.parts if part.file == feed.name]
            if times and (cursor := feed.cursor(staged.mapping.settings, max(times))):
                staged.cursors[keys[feed]] = cursor
            staged.notes += feed.notes
    elif remembered:
        roles = {name: getattr(remembered.settings, name) for name in remembered.aliases}
        staged = Staged(mapping=settle_columns(_no_rows(remembered), mapping.having(**roles), settings)[0])
    else:
        raise InputError("There is no log to read. Name a file, a folder, a glob or a URL.")
    if settings.nodes is not None:
        from .nodes import read_nodes  # pandera is slow to import

        staged.nodes = part_store.write(read_nodes(staged.mapping), Part())
    staged.mapping, staged.skipped = staged.mapping.having(nodes=None, node_checks=None), skipped
    return staged


def _log(source: Source, mapping: Mapping) -> StagedFile:
    if isinstance(source, Feed):
        return StagedFile(name=source.name, stamp=None, export=digest(source.export), update=source.update)
    stamp = digest(f"{source.name}\n{source.stamp}\n{_reading(mapping.settings)}")
    export = "all" if mapping.settings.one_export else source.export and digest(source.export)
    return StagedFile(
        name=source.name, stamp=stamp if source.stamp and not is_database(source) else None, export=export
    )


def _cursor_key(feed: Feed, mapping: Mapping) -> str:
    return digest(feed.export + _reading(mapping.settings, "query", "watermark", "overlap"))


def _reading(settings: LogSettings, *more: str) -> str:
    later = {name for name in _LATER_READ_WITH if getattr(settings, name) is not None}
    return settings.model_dump_json(include={*_READ_WITH, *later, *more})


def _no_rows(mapping: Mapping) -> Batch:
    return Batch(
        "The stored log", pa.table({name: pa.array([], pa.string()) for name in mapping.columns}), np.zeros(0)
    )


def _stage_sources(
    sources: list[Source], mapping: Mapping, given: LogSettings, part_store: PartStore, is_whole_log: bool
) -> Staged:
    """Choices that take the whole log are tried on its first rows. Should the rest disagree, read it again."""
    reading = mapping.for_readers
    first, work = _first_rows(_pending(sources, reading), sources)
    mapping, notes = settle_columns(first, mapping, given)
    trial = mapping
    with suppress(InputError):
        sample = replace(first, table=first.table[:_TRIAL_ROWS], lines=first.lines[:_TRIAL_ROWS])
        trial = mapping.decided(convert(sample, mapping, given).evidence)
    parts, rejects, evidence = _convert_all(work, trial, given, part_store)
    decided = mapping.decided(evidence)
    if reading.time_unit is None and decided.settings.time_unit == "steps":
        refuse_possible_dates(evidence, str(decided.settings.time), is_whole_log)
    if not trial.reads_like(decided, evidence):
        for part in parts + rejects:
            part_store.path(part.name).unlink()
        parts, rejects, again = _convert_all(_pending(sources, reading), decided, given, part_store)
        evidence.rejected_kinds = again.rejected_kinds
    notes += _notes(mapping, decided, evidence, first) + evidence.notes[:3]
    logs = [_log(source, decided) for source in sources]
    parts, rejects = (
        [part.model_copy(update={"export": logs[part.position].export}) for part in each]
        for each in (parts, rejects)
    )
    staged = Staged(mapping=decided, logs=logs, parts=parts, rejects=rejects, notes=notes)
    staged.rejected_kinds, staged.has_rounded_ids = (
        dict(evidence.rejected_kinds),
        bool(evidence["lost digits"]),
    )
    return staged


def _pending(sources: list[Source], settings: LogSettings) -> Work:
    return (
        (position, pending)
        for position, source in enumerate(sources)
        for pending in read_source(source, settings)
    )


def _first_rows(work: Work, sources: list[Source]) -> tuple[Batch, Work]:
    """The first batch with rows, and all the work, with what was parsed on the way."""
    parsed: list[tuple[int, Batch]] = []
    for position, pending in work:
        batch = _parsed(pending)
        parsed.append((position, batch))
        if len(batch.lines):
            return batch, chain(parsed, work)
    broken = (
        f" ({batch.file}, line {line}: {reason})" for _, batch in parsed for line, reason, _ in batch.broken
    )
    others = f", nor in the {len(sources) - 1} other files" if len(sources) > 1 else ""
    raise InputError(
        f"There is no usable row in {sources[0].name}{others}{next(broken, '')}. Check the export."
    )


def _parsed(pending: Pending | Batch) -> Batch:
    return pending if isinstance(pending, Batch) else pending()


def _cut_short(stored: Sequence[Part], sources: list[Source], settings: LogSettings) -> list[str]:
    files = {source.name: source for source in sources if isinstance(source, File)}
    return [
        part.name
        for part in stored
        if part.open_line and part.file in files and part.open_line.went_on(files[part.file], settings)
    ]


def _convert_all(
    work: Work, mapping: Mapping, given: LogSettings, part_store: PartStore
) -> tuple[list[Part], list[Part], Evidence]:
    def convert_one(position: int, pending: Pending | Batch) -> tuple[list[Part], list[Part], Evidence]:
        batch = _parsed(pending)
        with readable(batch.file):
            converted = convert(batch, mapping, given)
        origin = Part(file=batch.file, position=position, mark=batch.mark)
        with_end = origin.model_copy(update={"open_line": batch.open_line})
        events = [part_store.write(converted.events, with_end)] if converted.events.num_rows else []
        return events, [part_store.write(table, origin) for table in converted.rejected], converted.evidence

    if mapping.settings.fill_down:
        work = filled_down(((position, _parsed(pending)) for position, pending in work), mapping, given)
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
    for role in ID_ROLES:
        word = evidence.examples.get(f"{role} blank word")
        if word and not after.whole_ids[role] and word not in (after.settings.anonymous or ()):
            notes.append(
                f"Took {word} for a {role}. If it stands for nobody, add {option('anonymous', word)}."
            )
    if first.mark == "," and before.settings.decimal is None:
        notes.append(f"Read the numbers of {first.file} with a decimal comma.")
    return notes

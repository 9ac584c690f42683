"""Remove a node from everything stored, and keep it out of later ingests."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipelines.errors import InputError, SettingsError
from ...pipelines.ingest.cells import among, as_text, flags
from ...pipelines.ingest.ids import clean_ids, tidy_ids
from ...pipelines.ingest.parts import Part, PartStore, count_rows
from ...pipelines.ingest.rejects import ANONYMOUS
from .census import recounted, sides
from .manifest import FileRecord, IngestRecord, Manifest, State, Tombstone

_WORD_START, _WORD_END = re.compile(r"(?<!\w)\S"), re.compile(r"(?!\w)")
_ESCAPED = re.compile(r"(?<![^/])[^/%]*%[^/]*")
_DATE_DIGITS = 4  # a number this short in a file's name is a date or a counter


@dataclass(frozen=True)
class Found:
    node: str  # as it is stored
    side: str
    known: bool  # whether the store has it, or has forgotten it


@dataclass(frozen=True)
class Erasure:
    node: str
    side: str  # node, or in a bipartite log source or target
    events: int
    rejected: int


def find(manifest: Manifest, node: str, side: str | None, part_store: PartStore) -> Found:
    found = _identified(manifest, node, side, part_store)
    if found.known:
        return found
    eraser = Eraser([_tombstone(manifest, found)], part_store, found.node)
    rejects = {part.name: part for state in manifest.states().values() for part in state.rejects}
    return Found(found.node, found.side, any(eraser.forgotten_rows(part).any() for part in rejects.values()))


def forget(
    manifest: Manifest, node: str, side: str | None, part_store: PartStore
) -> tuple[Manifest, Erasure]:
    state, found = manifest.current, _identified(manifest, node, side, part_store)
    node, side, tombstone = found.node, found.side, _tombstone(manifest, found)
    eraser = Eraser([tombstone], part_store, node)
    is_repeat = any((each.side, each.digest) == (side, tombstone.digest) for each in manifest.forgotten)
    forgotten = manifest.forgotten + ([] if is_repeat else [tombstone])
    erased = manifest.with_states(eraser.state).model_copy(
        update={"forgotten": forgotten, "hold": [eraser.text(cause) for cause in manifest.hold]}
    )
    events = count_rows(state.parts) - count_rows(erased.current.parts)
    return erased, Erasure(node, side, events, count_rows(state.rejects) - count_rows(erased.current.rejects))


class Eraser:
    """Rewrites parts without the forgotten ids. `node` is the id itself, where it is still at hand."""

    def __init__(
        self, tombstones: Sequence[Tombstone], part_store: PartStore, node: str | None = None
    ) -> None:
        self.tombstones, self.part_store, self.node = tombstones, part_store, node
        self._digests, self._lengths = (
            {each.digest for each in tombstones},
            {each.length for each in tombstones},
        )
        self._done: dict[str, list[Part]] = {}  # the states share most parts

    def state(self, state: State) -> State:
        kept = {
            "parts": self.origins(self.rows(state.parts)),
            "rejects": self.origins(self.rows(state.rejects)),
            "node_table": self.nodes(state.node_table),
            "files": self.records(state.files),
            "ingests": [self.ingest(record) for record in state.ingests],
            "lost": self.origins(state.lost),
        }
        return recounted(state.model_copy(update=kept), self.part_store)

    def origins(self, parts: Sequence[Part]) -> list[Part]:
        """An export may have a file or a folder for each user."""
        return [part.model_copy(update={"file": self.name(part.file)}) for part in parts]

    def records(self, files: dict[str, FileRecord]) -> dict[str, FileRecord]:
        return {self.name(name): record for name, record in files.items()}

    def ingest(self, record: IngestRecord) -> IngestRecord:
        return record.model_copy(update={"notes": [self.text(note) for note in record.notes]})

    def name(self, text: str) -> str:
        """Short numbers stay, since they may be parts of a date."""
        return self.text(text, _DATE_DIGITS)

    def text(self, text: str, spared_digits: int = 0) -> str:
        """With … for each id, also where a folder's name escapes it."""

        def unescaped(word: re.Match[str]) -> str:
            plain = unquote(word[0])
            return word[0] if (masked := self._masked(plain, spared_digits)) == plain else masked

        return _ESCAPED.sub(unescaped, self._masked(text, spared_digits))

    def _masked(self, text: str, spared_digits: int) -> str:
        """An underscore ends a word here, as in orders_17850.csv."""
        letters = list(text)
        for start, end in self._mentions(text, text.replace("_", " ")):
            if end - start > spared_digits or not text[start:end].isdecimal():
                letters[start:end] = ["…", *[""] * (end - start - 1)]
        return "".join(letters)

    def rows(self, parts: Sequence[Part]) -> list[Part]:
        if not self.tombstones:
            return list(parts)
        return [kept for part in parts for kept in self._keeping(part, self.forgotten_rows)]

    def nodes(self, part: Part | None) -> Part | None:
        if part is None or not self.tombstones:
            return part
        return next(iter(self._keeping(part, self._forgotten_nodes)), None)

    def occurs_in(self, states: Sequence[State]) -> bool:
        """As a source, a target or a row of the node table."""
        tables = {state.node_table.name: state.node_table for state in states if state.node_table}
        parts = {part.name: part for state in states for part in state.parts + state.rejects}
        return any(self._forgotten_nodes(part).any() for part in tables.values()) or any(
            self._forgotten_ends(self.part_store.read(part, ["source", "target"])).any()
            for part in parts.values()
        )

    def forgotten_rows(self, part: Part) -> np.ndarray:
        table = self.part_store.read(part, ["source", "target", *(("reason", "row") if part.reasons else ())])
        gone = self._forgotten_ends(table)
        if set(part.reasons) - {ANONYMOUS} or (part.reasons and part.first == 0):
            gone |= np.array(
                [any(self._mentions(row, row)) for row in table["row"].to_pylist()]
            )  # its cells may have shifted
        return gone

    def _keeping(self, part: Part, gone: Callable[[Part], np.ndarray]) -> list[Part]:
        if part.name not in self._done:
            self._done[part.name] = self.part_store.keeping(part, ~gone(part))
        return self._done[part.name]

    def _forgotten_ends(self, table: pa.Table) -> np.ndarray:
        return self._forgotten(table["source"], "source") | self._forgotten(table["target"], "target")

    def _forgotten_nodes(self, part: Part) -> np.ndarray:
        table = self.part_store.read(part, ["node", "side"])
        gone = np.zeros(part.rows, bool)
        for side in ("node", "source", "target"):
            gone |= flags(pc.equal(table["side"], side)) & self._forgotten(table["node"], side)
        return gone

    def _forgotten(self, ids: pa.ChunkedArray, side: str) -> np.ndarray:
        tombstones = [each for each in self.tombstones if each.side == side or "node" in (each.side, side)]
        if self.node is not None:
            return among(as_text(ids), [self.node] if tombstones else [])
        texts = pc.unique(ids)
        texts = texts.filter(np.isin(pc.utf8_length(texts), [each.length for each in tombstones])).to_pylist()
        digests = {each.digest for each in tombstones}
        return among(
            as_text(ids), [text for text in texts if salted_digest(tombstones[0].salt, text) in digests]
        )

    def _mentions(self, text: str, words: str) -> Iterator[tuple[int, int]]:
        """The start and end of each id that `text` has as a word. `words` shows where its words end."""
        return (
            (start, start + length)
            for start in (match.start() for match in _WORD_START.finditer(words))
            for length in self._lengths
            if start + length <= len(text)
            and _WORD_END.match(words, start + length)
            and salted_digest(self.tombstones[0].salt, text[start : start + length]) in self._digests
        )


def _identified(manifest: Manifest, node: str, side: str | None, part_store: PartStore) -> Found:
    """People are the sources, so a bipartite id means one of them unless only a target has it."""
    state = manifest.current
    possible = list(dict.fromkeys(sides(state).values()))
    if side not in (None, *possible):
        raise SettingsError(f"This log has no side {side!r}. Choose from: {', '.join(possible)}.")
    readings = [Found(_as_stored(node, each, state), each, False) for each in ([side] if side else possible)]
    for found in readings:
        tombstone = _tombstone(manifest, found)
        if found.node and (
            any(
                each.digest == tombstone.digest
                and (each.side == found.side or "node" in (each.side, found.side))
                for each in manifest.forgotten
            )
            or Eraser([tombstone], part_store, found.node).occurs_in([*manifest.states().values()])
        ):
            return Found(found.node, found.side, True)
    if not readings[0].node:
        raise InputError("The id to forget is empty. Give it as the log writes it.")
    return readings[0]


def _tombstone(manifest: Manifest, found: Found) -> Tombstone:
    # One salt for the store, so that checking an id takes one hash however many are forgotten.
    salt = manifest.forgotten[0].salt if manifest.forgotten else secrets.token_hex(16)
    return Tombstone(
        side=found.side,
        length=len(found.node),
        salt=salt,
        digest=salted_digest(salt, found.node),
        spelling=manifest.current.spelling,
    )


def _as_stored(node: str, side: str, state: State) -> str:
    whole_ids = state.mapping.whole_ids if state.mapping else {}
    return clean_ids(tidy_ids(pa.array([node])), whole_ids.get(side, whole_ids.get("source", False)))[
        0
    ].as_py()


def salted_digest(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}{text}".encode()).hexdigest()

"""Remove a node from everything stored, and keep it out of later ingests."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipelines.errors import InputError, SettingsError
from ...pipelines.ingest.cells import among, as_text, flags
from ...pipelines.ingest.ids import clean_ids, tidy_ids
from ...pipelines.ingest.parts import Part, PartStore, count_rows
from ...pipelines.ingest.rejects import ANONYMOUS
from .census import recounted, sides
from .manifest import Manifest, State, Tombstone

_WORD_START, _WORD_END = re.compile(r"(?<!\w)\S"), re.compile(r"(?!\w)")


@dataclass(frozen=True)
class Erasure:
    node: str
    side: str  # node, or in a bipartite log source or target
    events: int
    rejected: int


def forget(
    manifest: Manifest, node: str, side: str | None, part_store: PartStore
) -> tuple[Manifest, Erasure]:
    state = manifest.current
    if side not in (None, *sides(state).values()):
        raise SettingsError(
            f"This log has no side {side!r}. Choose from: {', '.join(set(sides(state).values()))}."
        )
    side = side or _likely_side(node, manifest, part_store)
    node = _as_stored(node, side, state)
    if not node:
        raise InputError("The id to forget is empty. Give it as the log writes it.")
    # One salt for the store, so that checking an id takes one hash however many are forgotten.
    salt = manifest.forgotten[0].salt if manifest.forgotten else secrets.token_hex(16)
    tombstone = Tombstone(side=side, length=len(node), salt=salt, digest=_digest(salt, node))
    eraser = Eraser([tombstone], part_store, node)
    forgotten = manifest.forgotten + ([] if tombstone in manifest.forgotten else [tombstone])
    erased = manifest.with_states(eraser.state).model_copy(update={"forgotten": forgotten})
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
        kept = {"parts": self.rows(state.parts), "rejects": self.rows(state.rejects)}
        return recounted(
            state.model_copy(update=kept | {"node_table": self.nodes(state.node_table)}), self.part_store
        )

    def rows(self, parts: Sequence[Part]) -> list[Part]:
        if not self.tombstones:
            return list(parts)
        for part in parts:
            if part.name not in self._done:
                self._done[part.name] = self.part_store.keeping(part, ~self._forgotten_rows(part))
        return [kept for part in parts for kept in self._done[part.name]]

    def nodes(self, part: Part | None) -> Part | None:
        if part is None or not self.tombstones:
            return part
        table = self.part_store.read(part, ["node", "side"])
        gone = np.zeros(part.rows, bool)
        for side in ("node", "source", "target"):
            gone |= flags(pc.equal(table["side"], side)) & self._forgotten(table["node"], side)
        return next(iter(self.part_store.keeping(part, ~gone)), None)

    def _forgotten_rows(self, part: Part) -> np.ndarray:
        table = self.part_store.read(part, ["source", "target", *(("reason", "row") if part.reasons else ())])
        gone = self._forgotten(table["source"], "source") | self._forgotten(table["target"], "target")
        if set(part.reasons) - {ANONYMOUS} or (part.reasons and part.first == 0):
            gone |= np.array(
                [self._mentioned(row) for row in table["row"].to_pylist()]
            )  # its cells may have shifted
        return gone

    def _forgotten(self, ids: pa.ChunkedArray, side: str) -> np.ndarray:
        tombstones = [each for each in self.tombstones if each.side == side or "node" in (each.side, side)]
        if self.node is not None:
            return among(as_text(ids), [self.node] if tombstones else [])
        texts = pc.unique(ids)
        texts = texts.filter(np.isin(pc.utf8_length(texts), [each.length for each in tombstones])).to_pylist()
        digests = {each.digest for each in tombstones}
        return among(as_text(ids), [text for text in texts if _digest(tombstones[0].salt, text) in digests])

    def _mentioned(self, row: str) -> bool:
        return any(
            _WORD_END.match(row, start + length)
            and _digest(self.tombstones[0].salt, row[start : start + length]) in self._digests
            for start in (match.start() for match in _WORD_START.finditer(row))
            for length in self._lengths
        )


def _likely_side(node: str, manifest: Manifest, part_store: PartStore) -> str:
    """People are the sources, so a bipartite id means one of them unless only a target has it."""
    state = manifest.current
    if sides(state)["source"] == "node":
        return "node"
    for role in ("source", "target"):
        wanted = [_as_stored(node, role, state)]
        if any(
            each.side == role and each.digest == _digest(each.salt, wanted[0]) for each in manifest.forgotten
        ):
            return role
        if any(among(as_text(part_store.read(part, [role])[role]), wanted).any() for part in state.parts):
            return role
    return "source"


def _as_stored(node: str, side: str, state: State) -> str:
    whole_ids = state.mapping.whole_ids if state.mapping else {}
    return clean_ids(tidy_ids(pa.array([node])), whole_ids.get(side, whole_ids.get("source", False)))[
        0
    ].as_py()


def _digest(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}{text}".encode()).hexdigest()

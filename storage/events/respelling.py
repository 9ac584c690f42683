"""Bring stored ids to the spelling that the readers give them today, so that no node has two.

Formats 1 and 2 kept null markers, whole lists and escaped folder names as ids, and wrote decimals and bytes in
several ways. A part does not say what type its ids had, so those last two wait for a log that shows the type.
"""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from ...pipelines.ingest import rejects
from ...pipelines.ingest.cells import among, as_text, joined
from ...pipelines.ingest.ids import binary_text, clean_ids, decimal_text, tidy_ids
from ...pipelines.ingest.lists import split_ids
from ...pipelines.ingest.mapping import ID_ROLES, Mapping
from ...pipelines.ingest.parts import OWN, Part, PartStore, count_rows
from ...pipelines.ingest.sources import partitions_of
from ...pipelines.ingest.staging import Staged
from .census import recounted, sides
from .erasure import Eraser, salted_digest
from .manifest import SPELLING, Manifest, State, Tombstone

_DECIMAL = re.compile(r"-?\d+\.\d+|-?\d(\.\d+)?E[-+]\d+")
_SPARED_BY_HIVE = " !$&()+,;<>@`|}~"


def respelled(manifest: Manifest, staged: Staged, part_store: PartStore) -> tuple[Manifest, list[str]]:
    """Every state at once, so that the feed check sees no rewritten past and `forget` finds an id in each."""
    types = staged.mapping.id_types
    forgotten = _with_new_spellings(manifest, staged.parts + staged.rejects, types, part_store)
    manifest, speller = manifest.model_copy(update={"forgotten": forgotten}), Speller(part_store)

    def migrated(state: State) -> State:
        if state.mapping is None or (state.spelling, state.mapping.id_types) == (SPELLING, types):
            return state
        mapping = state.mapping.model_copy(update={"id_types": types})
        return speller.state(state.model_copy(update={"mapping": mapping}), forgotten)

    after = manifest.with_states(migrated)
    changed = count_rows([part for part in manifest.current.parts if part not in after.current.parts])
    return after, [f"Brought the ids in stored files of {changed:,} events to today's spelling."] * bool(
        changed
    )


class Speller:
    def __init__(self, part_store: PartStore) -> None:
        self._part_store = part_store
        self._done: dict[str, tuple[list[Part], list[Part]]] = {}  # the states share most parts

    def state(self, state: State, forgotten: Sequence[Tombstone]) -> State:
        """As its mapping would read it today. An event whose id stands for nobody becomes an anonymous row."""
        assert state.mapping is not None
        for part in state.parts + state.rejects:
            if part.name not in self._done:
                self._done[part.name] = self._rows(part, state.mapping, state.spelling < SPELLING)
        changes = {
            "parts": [new for part in state.parts for new in self._done[part.name][0]],
            "rejects": [new for part in state.rejects + state.parts for new in self._done[part.name][1]],
            "node_table": state.node_table and self._nodes(state.node_table, state.mapping),
        }
        after = state.model_copy(update=changes | {"spelling": SPELLING})
        if after.names() == state.names():
            return after
        return recounted(Eraser(forgotten, self._part_store).state(after), self._part_store)

    def _rows(self, part: Part, mapping: Mapping, is_escaped: bool) -> tuple[list[Part], list[Part]]:
        """Its events and its rejected rows."""
        table = stored = self._part_store.read(part)
        folders = [folder for folder in part.file.split("/")[:-1] if "=" in folder and is_escaped]
        for folder in folders:
            [(key, value)] = partitions_of([folder]).items()
            for name in {*ID_ROLES, OWN + key} & set(table.column_names):
                if among(as_text(table[name]), [folder.split("=", 1)[1]]).all():
                    table = _with(table, name, pa.repeat(value, len(table)))
        for role in ID_ROLES:
            ids = _as_typed(as_text(table[role]), mapping.id_types.get(role))
            ids, rows = split_ids(ids, mapping.settings.split)
            table = table if rows is None else table.take(rows)
            if rows is not None and part.reasons:  # as a new ingest writes them
                cells = zip(table["row"].to_pylist(), table[role].to_pylist(), ids.to_pylist(), strict=True)
                table = _with(table, "row", pa.array(row.replace(whole, one) for row, whole, one in cells))
            table = _with(
                table, role, clean_ids(tidy_ids(ids), mapping.whole_ids.get(role, False), part.mark)
            )
        if table.columns == stored.columns:
            return ([], [part]) if part.reasons else ([part], [])
        if part.reasons:
            return [], [self._part_store.write(table, part)]
        nobody = among(as_text(table["source"]), [""]) | among(as_text(table["target"]), [""])
        gone = table.filter(nobody)
        known = {name: gone[name] for name in (*ID_ROLES, "time")}
        reasons, rows = pa.repeat(rejects.ANONYMOUS, len(gone)), joined(gone.drop_columns(["time", "line"]))
        tables = table.filter(~nobody), rejects.rejects_table(part.file, gone["line"], reasons, rows, **known)
        events, anonymous = ([self._part_store.write(each, part)] if len(each) else [] for each in tables)
        return events, anonymous

    def _nodes(self, part: Part, mapping: Mapping) -> Part:
        if part.name not in self._done:
            table = self._part_store.read(part)
            ids = stored = as_text(table["node"])
            for role in ID_ROLES:
                typed = _as_typed(stored, mapping.id_types.get(role))
                own = clean_ids(typed, mapping.whole_ids.get(role, False))
                ids = pc.if_else(among(as_text(table["side"]), [role, "node"]), own, ids)
            table = _with(table, "node", ids).filter(~among(ids, [""]))
            self._done[part.name] = [part if ids == stored else self._part_store.write(table, part)], []
        return self._done[part.name][0][0]


def _with(table: pa.Table, name: str, cells: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, cells)


def _as_typed(ids: pa.Array, id_type: str | None) -> pa.Array:
    if id_type is None:
        return ids
    coded = ids.dictionary_encode()
    texts = coded.dictionary.to_pylist()
    if id_type == "decimal":
        texts = [decimal_text(text) if _DECIMAL.fullmatch(text) else text for text in texts]
    else:
        texts = list(map(binary_text, _as_bytes(texts)))
    return pa.array(texts, pa.string()).take(coded.indices)


def _as_bytes(texts: list[str]) -> list[bytes]:
    """A batch was written in hex if any of its ids was not UTF-8, and as Python's b'…' beside a nested column."""
    with suppress(ValueError):
        values = [bytes.fromhex(text) for text in texts]
        if any(value.decode(errors="ignore").encode() != value for value in values):
            return values
    with suppress(ValueError, SyntaxError):
        if all(text.startswith(("b'", 'b"')) for text in texts):
            return [ast.literal_eval(text) for text in texts]
    return [text.encode() for text in texts]


def _with_new_spellings(
    manifest: Manifest, parts: Sequence[Part], types: dict[str, str], part_store: PartStore
) -> list[Tombstone]:
    """A hash cannot be respelled, so each id that comes is tried in the spellings that it may have had."""
    forgotten = list(manifest.forgotten)
    for role, side in sides(manifest.current).items():
        old = {
            each.digest: each
            for each in manifest.forgotten
            if (each.spelling < SPELLING or role in types)
            and (each.side == side or "node" in (each.side, side))
        }
        if not old:
            continue
        lengths, salt = {each.length for each in old.values()}, forgotten[0].salt
        for node in _ids(role, parts, part_store):
            for earlier in _earlier_spellings(node, types.get(role), lengths):
                if len(earlier) in lengths and (found := old.get(salted_digest(salt, earlier))):
                    facts = {"length": len(node), "digest": salted_digest(salt, node), "spelling": SPELLING}
                    if all(each.digest != facts["digest"] or each.side != found.side for each in forgotten):
                        forgotten.append(found.model_copy(update=facts))
    return forgotten


def _ids(role: str, parts: Sequence[Part], part_store: PartStore) -> list[str]:
    ids = [pc.unique(part_store.read(part, [role])[role]) for part in parts]
    return pc.unique(pa.chunked_array(ids, pa.string())).to_pylist()


def _earlier_spellings(node: str, id_type: str | None, lengths: set[int]) -> Iterator[str]:
    yield json.dumps([node])
    if not node.isalnum() or not node.isascii():
        yield quote(node, safe="")
        yield "".join(quote(sign, safe=_SPARED_BY_HIVE) if sign.isascii() else sign for sign in node)
    if node == "0":
        yield from (f"0E-{scale}" for scale in range(7, 77))
    if id_type == "decimal":
        yield from ((node if "." in node else f"{node}.").ljust(length, "0") for length in lengths)
    if id_type == "binary":
        values = [node.encode(), *([bytes.fromhex(node)] if re.fullmatch("([0-9a-f]{2})+", node) else [])]
        for value in values:
            yield from (value.hex(), str(value), value.decode(errors="replace").strip())

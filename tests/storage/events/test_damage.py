import shutil

import pytest

from tests.storage.events.logs import HEADER, MONDAY, TUESDAY, WEDNESDAY, sql, stored_bytes, stored_text
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.errors import DamageError
from tidegraph.storage.events import EventStore, Rewrite, disk


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


HARMS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "flipped": flip,
}
FILES = {
    "manifest": lambda state: disk.MANIFEST,
    "copy": lambda state: disk.COPY,
    "old events": lambda state: state.parts[0].name,
    "new events": lambda state: state.parts[1].name,
    "rejects": lambda state: state.rejects[0].name,
    "node table": lambda state: state.node_table.name,
    "node list": lambda state: state.node_lists[0].name,
}
each_harm = pytest.mark.parametrize("harm", HARMS)


def path_of(store, file):
    return store.folder / FILES[file](disk.load(store.folder).current)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two overlapping logs with an anonymous row and a node table, and zoe forgotten."""
    folder = tmp_path_factory.mktemp("original")
    (folder / "a.csv").write_text(HEADER + MONDAY + "zoe,tea,2,1\n,tea,2,1\n")
    (folder / "b.csv").write_text(HEADER + "bob,jam,2,3.5\n" + TUESDAY)
    (folder / "c.csv").write_text(HEADER + WEDNESDAY + "zoe,jam,5,1\n")
    (folder / "users.csv").write_text("user,name\nzoe,Z\nann,A\n")
    store = EventStore(folder / "events")
    store.ingest(folder / "a.csv", LogSettings(nodes=folder / "users.csv"))
    store.ingest(folder / "b.csv", LogSettings())
    store.forget("zoe")
    store.accept()
    return store


@pytest.fixture
def harmed(original, tmp_path, file, harm):
    store = EventStore(shutil.copytree(original.folder, tmp_path / "events"))
    HARMS[harm](path_of(store, file))
    return store


def ingest_again(store, original):
    logs = original.folder.parent
    return store.ingest([logs / "a.csv", logs / "b.csv"], LogSettings(nodes=logs / "users.csv"))


def assert_as_before(store, original):
    assert store.damage(thorough=True) == []
    assert (store.read(), store.totals()) == (original.read(), original.totals())
    assert [part.digest for part in disk.load(store.folder).current.rejects] == [
        part.digest for part in disk.load(original.folder).current.rejects
    ]
    assert store.rewrite().added == store.rewrite().removed == 0


@each_harm
@pytest.mark.parametrize("file", FILES)
def test_damage_is_named_and_the_logs_mend_it(harmed, original, tmp_path, file, harm):
    name, files = path_of(original, file).name, stored_bytes(harmed)
    (sentence,) = harmed.damage(thorough=harm == "flipped")
    assert name in sentence
    events = ["manifest", "old events", "new events"]
    uses = [
        (harmed.read, [*events, "node table"]),
        (lambda: harmed.write_event_file(tmp_path / "all.parquet"), [*events, "node table"]),
        (harmed.history, events),
        (lambda: harmed.find("ann"), [*events, "node table", "rejects"]),
    ]
    if harm != "flipped":
        uses.append((lambda: sql(harmed, "FROM events"), [*events, "rejects"]))
    for use, needs in uses:
        if file in needs:
            with pytest.raises(DamageError, match=f"{name}.*tidegraph repair"):
                use()
        else:
            assert use()
    if file in ("manifest", "old events", "rejects", "node table"):
        changes = [harmed.undo, lambda: harmed.forget("ann")]
        if file == "manifest" or harm != "flipped":
            changes.append(lambda: harmed.ingest(original.folder.parent / "c.csv", LogSettings()))
        for change in changes:
            with pytest.raises(DamageError, match=name):
                change()
    assert stored_bytes(harmed) == files

    if file in ("manifest", "copy"):
        assert harmed.repair()
    assert ingest_again(harmed, original).added == 0
    assert_as_before(harmed, original)
    assert (harmed.has_unchecked(), harmed.fingerprint()) == (False, original.fingerprint())
    assert harmed.undo().events == 3


@each_harm
@pytest.mark.parametrize("file", FILES)
def test_a_repair_goes_on_with_what_is_whole(harmed, original, file, harm):
    lost = {"old events": 3, "new events": 2}.get(file, 0)
    parts = {content for path, content in stored_bytes(harmed).items() if path.suffix == ".parquet"}
    assert harmed.repair() and harmed.repair() == harmed.damage(thorough=True) == []
    assert len(harmed.read()) == 5 - lost and not harmed.has_unchecked()
    assert sum(content in stored_bytes(harmed).values() for content in parts) >= len(parts) - 2  # node lists
    assert ingest_again(harmed, original).added == lost
    assert_as_before(harmed, original)


@pytest.mark.parametrize("file", ["old events", "manifest"])
@pytest.mark.parametrize("harm", ["truncated", "flipped"])
def test_what_is_set_aside_keeps_no_forgotten_id(harmed, file, harm):
    harmed.repair()
    harmed.forget("ann")
    assert "ann" not in stored_text(harmed) and "zoe" not in stored_text(harmed)


def test_without_manifest_and_copy_every_part_is_set_aside(released, tmp_path):
    events, parts = released.read(), {path.name for path in released.folder.glob("*.parquet")}
    (released.folder / disk.MANIFEST).unlink()
    with pytest.raises(DamageError, match=r"manifest\.json is missing"):
        released.ingest(tmp_path / "log.csv", LogSettings())
    assert released.has_manifest() and "forget again" in released.repair()[0]
    assert (released.exists(), released.damage(), released.repair()) == (False, [], [])
    released.ingest(tmp_path / "log.csv", LogSettings())
    assert released.read() == events
    released.forget("user-1")
    assert {path.name for path in (released.folder / "set-aside").iterdir()} == parts
    assert "'user-1'" not in stored_text(released)


@each_harm
def test_a_part_of_format_1_is_checked_and_mended(released, tmp_path, harm):
    events = released.read()
    assert released.damage(thorough=True) == released.repair() == []
    HARMS[harm](path_of(released, "old events"))
    assert "300 events from /logs/log.csv" in released.damage(thorough=harm == "flipped")[0]
    assert released.ingest(tmp_path / "log.csv", LogSettings()).added == 0
    assert (released.read(), released.has_unchecked()) == (events, False)


def test_an_absent_store_is_not_damaged(store):
    assert (store.has_manifest(), store.damage(), store.repair(), store.folder.exists()) == (
        False,
        [],
        [],
        False,
    )


def test_a_file_that_no_manifest_named_is_never_deleted(ingest, store):
    ingest(MONDAY)
    stray = shutil.copy(path_of(store, "old events"), store.folder / f"{'0' * 32}.parquet")
    ingest(TUESDAY)
    store.undo()
    store.forget("bob")
    assert stray.exists() and "bob" not in stored_text(store)


@pytest.mark.parametrize("harm", ["deleted", "flipped"])
def test_a_longer_export_mends_and_adds(ingest, store, harm):
    ingest(MONDAY)
    ingest(TUESDAY)
    store.accept()
    HARMS[harm](path_of(store, "new events"))
    with pytest.raises(DamageError, match=r"Ingest .*log\.csv again.* without those 2 events"):
        ingest(TUESDAY.replace("cy", "eve"), "other.csv")
    result = ingest(MONDAY + TUESDAY + WEDNESDAY, "week.csv")
    assert (result.added, store.rewrite(), len(store.accepted().read())) == (1, Rewrite(5, 0, 0), 5)
    assert "Restored 2 events" in str(result)


def test_mending_keeps_a_correction(ingest, store, tmp_path):
    ingest(MONDAY + TUESDAY)
    ingest("eve,tea,2,1\n", "fix.csv", replace=True)
    events = store.read()
    path_of(store, "old events").unlink()
    assert store.ingest(tmp_path / "*.csv", LogSettings()).added == 0
    assert store.read() == events


def test_a_part_lost_after_validation_stops_the_commit(ingest, store, tmp_path):
    ingest(MONDAY)
    (tmp_path / "next.csv").write_text(HEADER + TUESDAY)
    staged = store.validate(store.stage(tmp_path / "next.csv", LogSettings(), tmp_path / "scratch"))
    path_of(store, "old events").unlink()
    with pytest.raises(DamageError):
        store.commit(staged)


def test_lost_events_are_let_back_in_only_once(ingest, store):
    ingest(MONDAY)
    ingest(TUESDAY, "next.csv")
    store.accept()
    path_of(store, "old events").unlink()
    store.repair()
    ingest(MONDAY)
    assert store.rewrite() == Rewrite(2, 0, 0)
    store.accept()
    ingest("eve,tea,1,1\n")
    assert store.rewrite() == Rewrite(5, 1, 0)


@pytest.mark.parametrize("harm", ["deleted", "flipped"])
def test_damage_that_only_undo_needs_blocks_only_undo(ingest, store, harm):
    ingest(MONDAY)
    path = path_of(store, "old events")
    ingest("eve,tea,1,1\nann,jam,2,1\n", "fix.csv", replace=True)
    store.accept()
    HARMS[harm](path)
    with pytest.raises(DamageError, match=path.name):
        store.undo()
    assert store.damage(thorough=True) == [] and ingest("eve,tea,1,1\n", "again.csv").events == 2
    assert store.forget("ann").events == 1 and "ann" not in stored_text(store)


@pytest.mark.parametrize("event_id", [None, "id"])
def test_an_unsorted_log_of_many_parts_mends_them_all(ingest, store, monkeypatch, event_id):
    monkeypatch.setattr("tidegraph.pipelines.ingest.text.BLOCK", 200)
    lines = [f"{number % 45},u{number % 3},tea,{number * 7 % 5}\n" for number in range(60)]
    for count in (25, 60):
        ingest("".join(lines[:count]), header="id,user,item,time\n", event_id=event_id)
    events, parts = store.read(), disk.load(store.folder).current.parts
    assert len(parts) > 3
    for part in parts:
        (store.folder / part.name).unlink()
    assert ingest("".join(lines), header="id,user,item,time\n").added == 0
    assert store.read() == events

import pytest

from tests.storage.events.logs import HEADER, MONDAY, TUESDAY, WEDNESDAY, stored_bytes, stored_text
from tidegraph.pipelines.errors import InputError
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.events import Rewrite, merging


def seen(store):
    return store.read().table, store.totals(), store.fingerprint(), store.newest(), store.history()


def test_the_accepted_state_stays_while_ingests_are_unchecked(ingest, store):
    store.accept()
    assert not store.folder.exists()
    ingest(MONDAY)
    assert store.has_unchecked() and not store.accepted().exists()
    store.accept()
    monday, files = seen(store), stored_bytes(store)
    store.accept()
    assert stored_bytes(store) == files
    ingest(MONDAY, "copy.csv")
    assert not store.has_unchecked()
    ingest("eve,tea,1,1\n", "fix.csv", replace=True)
    ingest(TUESDAY, "next.csv")
    assert store.has_unchecked() and seen(store.accepted()) == monday
    with pytest.raises(TypeError, match="only for reading"):
        store.accepted().undo()
    store.hold(["Too many."])
    store.accept()
    assert (store.has_unchecked(), store.held(), seen(store.accepted())) == (False, [], seen(store))


def test_undo_takes_back_every_held_ingest(ingest, store, tmp_path):
    ingest(MONDAY)
    store.accept()
    ingest(TUESDAY, "tuesday.csv")
    store.hold(["Too many, such as bob."])
    ingest(WEDNESDAY, "wednesday.csv")
    store.hold([])
    store.forget("bob")
    assert len(store.held()) == 1 and "bob" not in stored_text(store)
    assert store.accepted().read().table["source"].to_pylist() == ["ann", "ann"]
    assert (store.undo().events, store.held(), store.has_unchecked()) == (2, [], False)
    assert store.ingest([tmp_path / "tuesday.csv", tmp_path / "wednesday.csv"], LogSettings()).added == 2


def test_without_a_hold_undo_takes_back_one_ingest(ingest, store):
    ingest(MONDAY)
    store.accept()
    ingest(TUESDAY)
    assert (store.undo().events, store.has_unchecked()) == (3, False)
    ingest(TUESDAY)
    ingest(WEDNESDAY)
    assert (store.undo().events, store.has_unchecked()) == (5, True)
    with pytest.raises(InputError, match="no ingest to undo"):
        store.undo()


@pytest.mark.parametrize(
    ("content", "replace", "added", "removed"),
    [
        ("eve,tea,4,1\n" + WEDNESDAY, False, 0, 0),
        ("eve,tea,3,1\n" + "ann,tea,1,2.0\n" * 3, False, 2, 0),
        (MONDAY + TUESDAY, True, 0, 0),
        ("ann,tea,1,9\nbob,jam,2,9\neve,tea,3,9\neve,tea,4,9\n", True, 1, 2),
    ],
)
def test_a_rewrite_counts_real_differences_in_the_past(ingest, store, content, replace, added, removed):
    ingest(MONDAY + TUESDAY)
    assert store.rewrite() == Rewrite(0, 0, 0)
    store.accept()
    ingest(content, "next.csv", replace=replace)
    assert store.rewrite() == Rewrite(5, added, removed)


def test_an_ordinary_night_opens_no_file_to_count_its_rewrite(ingest, store):
    ingest(MONDAY)
    store.accept()
    ingest(TUESDAY)
    for path in store.folder.glob("*.parquet"):
        path.unlink()
    assert store.rewrite() == Rewrite(3, 0, 0)


def test_an_ingest_is_merged_once_and_committed_once(ingest, store, tmp_path, monkeypatch):
    ingest(MONDAY)
    merges, check = [], merging._check_still_valid
    monkeypatch.setattr(merging, "_check_still_valid", lambda *given: merges.append(check(*given)))
    (path := tmp_path / "fix.csv").write_text(HEADER + "eve,tea,2,1\n")
    staged = store.validate(store.stage(path, LogSettings(), tmp_path / "scratch", replace=True))
    fingerprint, plan = store.fingerprint(staged), (staged / "plan.json").read_bytes()
    store.write_event_file(tmp_path / "all.parquet", staged=staged)
    result = store.commit(staged)
    assert (result.replaced, store.fingerprint()) == (1, fingerprint)
    (staged / "plan.json").write_bytes(plan)  # as if killed right after the switch
    assert store.commit(staged) == result
    store.accept()
    files = stored_bytes(store)
    assert (store.commit(staged), stored_bytes(store), len(merges)) == (result, files, 1)


def test_a_store_of_format_1_is_accepted_and_keeps_its_fingerprint(released, tmp_path):
    assert (released.has_unchecked(), released.fingerprint()) == (False, "d1d4857284688688")
    released.ingest(tmp_path / "log.csv", LogSettings())
    assert (released.has_unchecked(), released.fingerprint()) == (False, "d1d4857284688688")
    assert '"format":3' in (released.folder / "manifest.json").read_text()

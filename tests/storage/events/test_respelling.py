import shutil
from pathlib import Path

import pytest

from tests.storage.events.logs import account, sql, stored_text
from tests.storage.events.odd_ids import FORGOTTEN, KEPT, write_logs
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.events import EventStore, Rewrite

RELEASED = Path(__file__).parents[2] / "released" / "format-2" / "odd-ids"


def sources(store):
    return store.read().table["source"].to_pylist()


@pytest.mark.parametrize("kind", FORGOTTEN)
def test_an_earlier_store_ends_with_one_spelling_and_without_its_forgotten_id(tmp_path, kind):
    store, log = (
        EventStore(shutil.copytree(RELEASED / kind, tmp_path / "events")),
        write_logs(tmp_path / "logs")[kind],
    )
    result = store.ingest(log, LogSettings())
    assert (result.added, result.nodes, sources(store)) == (0, 3, KEPT[kind])
    assert "today's spelling" in str(result)
    assert store.rewrite() == Rewrite(2, 0, 0) and store.damage(thorough=True) == []
    assert store.find(FORGOTTEN[kind][1]).known
    assert "today's spelling" not in str(store.ingest(log, LogSettings()))
    assert store.forget(KEPT[kind][0]).events == 1


def test_a_stored_null_marker_becomes_an_anonymous_row(tmp_path):
    store = EventStore(shutil.copytree(RELEASED / "lists", tmp_path / "events"))
    store.ingest([], LogSettings())
    assert sql(store, "SELECT reason, line, target FROM rejected") == [("empty id", 3, "tea")]


def test_forget_hides_an_id_that_a_folders_name_escapes(store, tmp_path):
    store.ingest(write_logs(tmp_path / "logs")["partitions"], LogSettings())
    store.forget("ann@shop.example")
    assert "ann%40" not in stored_text(store) and "ann@" not in stored_text(store)


@pytest.mark.parametrize("splits_later", [False, True])
def test_a_forgotten_id_does_not_stay_in_the_list_of_an_anonymous_row(ingest, store, splits_later):
    log = "ann,tea+jam,1,2\n,tea+jam,2,2\n"
    if splits_later:
        ingest(log)
    ingest(log, split="+")
    store.forget("jam")
    assert sql(store, "SELECT row FROM rejected") == [(",tea,2,2",)]


def test_a_later_split_applies_to_the_stored_events_until_it_is_undone(ingest, store):
    ingest("ann,tea+jam,1,2\n")
    assert account(ingest("ann,tea+jam,1,2\nbob,jam,2,2\n", split="+")) == (1, 2, 0)
    assert store.read().table["target"].to_pylist() == ["tea", "jam", "jam"]
    store.undo()
    assert store.read().table["target"].to_pylist() == ["tea+jam"]

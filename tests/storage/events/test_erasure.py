import pytest

from tests.storage.events.logs import HEADER, MONDAY, stored_bytes, stored_text
from tidegraph.pipelines.errors import InputError, SettingsError
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.events import Found


def test_find_tells_a_mistyped_id_from_one_that_is_anywhere(ingest, store, tmp_path):
    with pytest.raises(InputError, match="no events"):
        store.find("ann")
    (nodes := tmp_path / "users.csv").write_text("user,name\nlisted,L\n")
    ingest(MONDAY + "gone,tea,1,1\n,unsold,2,1\n5,shifted\n", nodes=nodes, max_rejected=1)
    store.accept()
    ingest("eve,tea,2,1\n", "fix.csv", replace=True)
    store.forget("gone")
    files = stored_bytes(store)
    for node in ("ann", "bob", "listed", "shifted", "gone"):
        assert store.find(f" {node} ") == Found(node, "source", True)
    for node in ("tea", "jam", "unsold"):
        assert store.find(node) == Found(node, "target", True)
    assert store.find("anne") == Found("anne", "source", False)
    assert store.find("ann", "target") == Found("ann", "target", False)
    with pytest.raises(InputError, match="empty"):
        store.find(" ")
    with pytest.raises(SettingsError, match="no side 'node'"):
        store.find("ann", "node")
    assert stored_bytes(store) == files


def test_find_reads_an_id_as_the_log_spells_it(ingest, store):
    ingest("17850.0,1,1,1\n")
    assert store.find("17850.0") == Found("17850", "source", True)


def test_a_forgotten_id_leaves_notes_causes_and_names_of_files(ingest, store, tmp_path):
    node, name = "1700000000", "orders_1700000000.csv"
    assert node in str(ingest(f"{node},tea,{node},1\n7,tea,1700000060,1\n", name))
    ingest("8,tea,1700000120,1\n", "next.csv")
    store.hold([f"Ids such as {node} are new."])
    store.forget(node)
    assert store.held() == ["Ids such as … are new."]
    assert node not in stored_text(store) + str(store.history())
    assert store.ingest(tmp_path / name, LogSettings()).added == 0
    (tmp_path / name).write_text(HEADER + "9,tea,1700000180,1\n")
    assert store.ingest(tmp_path / name, LogSettings()).added == 1
    assert node not in stored_text(store)

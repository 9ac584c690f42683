import json
import shutil
import threading

import pytest

from tests.services import rows
from tidegraph import InputError
from tidegraph.storage.databases import LocalDatabase
from tidegraph.storage.releases import Entry, current_release
from tidegraph.storage.tracking import Tracker, connect
from tidegraph.storage.workspace import Workspace
from tidegraph.tasks.promotion import promote


def test_writers_take_turns_even_while_the_folder_comes_and_goes(tmp_path):
    inside, overlaps = [], []

    def write():
        for _ in range(10):
            workspace = Workspace(tmp_path / "w")
            with workspace.writing():
                inside.append(1)
                (workspace.scratch / "mine").touch(exist_ok=False)
                overlaps.append(len(inside) > 1)
                inside.pop()

    threads = [threading.Thread(target=write) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert overlaps == [False] * 30


def test_a_folder_of_other_things_is_not_taken_over(tmp_path):
    (tmp_path / "reports").mkdir()
    with pytest.raises(InputError, match="a folder of its own"):
        Workspace(tmp_path)


@pytest.mark.parametrize("name", ["workspace.json", "published/release.json"])
def test_a_later_format_is_refused(workspace, name):
    file = workspace.path / name
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="Upgrade tidegraph"):
        current_release(Workspace(workspace.path))


def test_a_copy_that_lost_its_link_works_under_any_name(first_run, tmp_path):
    copy = Workspace(shutil.copytree(first_run.workspace.path, tmp_path / "it's [1] a=b 100%"))
    promote(copy, 1)
    assert copy.published.is_symlink()
    assert rows(copy, "SELECT action FROM runs") == [("run",), ("promote",)]


def test_a_database_whose_creation_was_cut_short_is_made_anew(tmp_path):
    database = LocalDatabase(tmp_path, "mlflow")
    with database.opening():
        database.path.write_text("half")
    with database.opening():
        assert not database.path.exists()
        database.path.write_text("whole")
        database.mark_current()
    with database.opening():
        assert database.is_current() and database.path.read_text() == "whole"


def test_two_workspaces_on_one_server_get_models_of_their_own(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", connect(workspace).tracking_uri)
    other = Workspace(tmp_path / "other")
    with other.writing():
        other.establish()
        assert Tracker(other).name != Tracker(workspace).name == "tidegraph"


def test_an_undefined_metric_does_not_spoil_a_release(first_run):
    known = current_release(first_run.workspace).latest.model_dump()
    entry = Entry(**known | {"scores": {"model": {"mrr": 0.5, "ap": float("nan")}}})
    assert Entry.model_validate_json(entry.model_dump_json()).scores == {"model": {"mrr": 0.5}}

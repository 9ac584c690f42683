import shutil

import pytest

from tidegraph.storage.tracking import Tracker
from tidegraph.storage.workspace import Workspace


@pytest.fixture(scope="session")
def tracked_once(tmp_path_factory):
    """MLflow takes seconds to make its database. The folder's name is one that URLs and SQLAlchemy misread."""
    workspace = Workspace(tmp_path_factory.mktemp("tracked") / "100% a%41?b=c #1")
    with workspace.writing():
        workspace.establish()
        Tracker(workspace)
    return workspace


@pytest.fixture
def tracked(tracked_once, tmp_path):
    """A workspace with an MLflow database and no runs, under its lock."""
    workspace = Workspace(shutil.copytree(tracked_once.path, tmp_path / tracked_once.path.name))
    with workspace.writing():
        yield workspace


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "package").mkdir()
    for name in ("MLmodel", "weights"):
        (folder / name).write_text(name)
    return folder

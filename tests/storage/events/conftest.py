import shutil
from pathlib import Path

import pytest

from tests.storage.events.logs import HEADER
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.events import EventStore


@pytest.fixture
def store(tmp_path):
    return EventStore(tmp_path / "user=1" / "store[1]")


@pytest.fixture
def ingest(store, tmp_path):
    def ingest(content, name="log.csv", header=HEADER, replace=False, **given):
        (tmp_path / name).write_text(header + content)
        return store.ingest([tmp_path / name], LogSettings.parse(given), replace)

    return ingest


@pytest.fixture
def released(tmp_path):
    """A store of format 1, with its `log.csv` beside it."""
    original = Path(__file__).parents[2] / "released" / "format-1"
    shutil.copy(original / "log.csv", tmp_path)
    return EventStore(shutil.copytree(original / "events", tmp_path / "events"))

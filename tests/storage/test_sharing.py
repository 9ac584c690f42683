"""Versions share the files that they have in common, and each stays whole by itself."""

import shutil

import numpy as np
import pytest

from tests.support import example_events
from tidegraph.pipelines.graph import log_files
from tidegraph.pipelines.prepare import prepare
from tidegraph.storage.files import replace_file


def test_a_longer_log_repeats_the_full_files_of_a_shorter_one(tmp_path, monkeypatch):
    monkeypatch.setattr(log_files, "EVENTS_IN_FILE", 300)
    log = prepare(example_events(900)).history.log
    for length in (0, 700, 900):
        log_files.write_log(log[:length], folder := tmp_path / str(length))
        np.testing.assert_equal(vars(log_files.read_log(folder)), vars(log[:length]))
    same = [
        file.read_bytes() == (folder / file.name).read_bytes()
        for file in sorted((tmp_path / "700").iterdir())
    ]
    assert same == [True, True, False]
    (folder / "00003.parquet").unlink()
    with pytest.raises(FileNotFoundError):
        log_files.read_log(folder)


def test_only_a_twin_with_the_same_bytes_is_linked_and_it_outlasts_a_change(tmp_path):
    original, damaged, twin, copy = (tmp_path / name for name in ("original", "damaged", "twin", "copy"))
    original.write_text("events"), damaged.write_text("evants"), shutil.copy(original, twin)
    for _ in range(2):
        replace_file(copy, original, [tmp_path / "gone", damaged, twin])
        assert copy.samefile(twin) and len(list(tmp_path.iterdir())) == 4
    replace_file(copy, damaged, [twin])
    assert (copy.read_text(), twin.read_text()) == ("evants", "events")

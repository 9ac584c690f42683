import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from moto.server import ThreadedMotoServer

from tests.logs import rows
from tidegraph.pipelines.errors import InputError
from tidegraph.pipelines.ingest import LogSettings, read_events, redact
from tidegraph.storage.events import EventStore


def day(number):
    return f"user,item,time\nu{number},i,{number}\n"


def test_folders_globs_and_names_that_look_like_globs(tmp_path):
    folder = tmp_path / "ts=9"
    (folder / "old").mkdir(parents=True)
    for number, name in enumerate(["g[1].csv", "g1.csv", "old/g2.csv"]):
        (folder / name).write_text(day(number))
    (folder / "work").mkdir()
    for name in ("README.txt", "_SUCCESS", ".DS_Store", "work/workspace.json", "work/events.parquet"):
        (folder / name).write_text("not a log")
    assert rows(read_events(folder), "source") == [("u0",), ("u1",), ("u2",)]
    assert rows(read_events(folder / "*.csv"), "source") == [("u0",), ("u1",)]
    assert rows(read_events(folder / "g[1].csv"), "source") == [("u0",)]
    with pytest.raises(InputError, match=r"There is no log at .*h\.csv"):
        read_events(folder / "h.csv")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cr@t@bucket/a.csv", "s3://***@bucket/a.csv"),
        ("failed: 'https://token@host/a?sig=abc&x=1' twice", "failed: 'https://***@host/a?***' twice"),
        ("s3://bucket/ann@example.org/day?.csv", "s3://bucket/ann@example.org/day?.csv"),
    ],
)
def test_redact(text, shown):
    assert redact(text) == shown


def test_credentials_in_a_url_are_neither_stored_nor_shown(tmp_path):
    (tmp_path / "log.csv").write_text(day(1) + ",i,2\n")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://ann:hunter2@127.0.0.1:{server.server_port}"
        store = EventStore(tmp_path / "store")
        assert store.ingest(f"{url}/log.csv?token=hunter2", LogSettings()).added == 1
        with pytest.raises(InputError, match=r"missing\.csv") as refusal:
            store.ingest(f"{url}/missing.csv?token=hunter2", LogSettings())
        server.shutdown()
    assert "hunter2" not in str(refusal.value)
    assert not any(b"hunter2" in path.read_bytes() for path in store.folder.iterdir())


@pytest.fixture
def s3(monkeypatch):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    options = {"key": "dummy", "secret": "dummy", "endpoint_url": f"http://127.0.0.1:{port}"}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    yield fsspec.filesystem("s3", skip_instance_cache=True)
    server.stop()


def test_a_bucket_is_read_anew_each_time(s3, tmp_path):
    store = EventStore(tmp_path)
    s3.mkdir("logs")
    s3.pipe("logs/days/1.csv", day(1).encode())
    assert store.ingest("s3://logs/days", LogSettings()).added == 1
    s3.pipe("logs/days/2.csv", day(2).encode())
    result = store.ingest("s3://logs/days/*.csv", LogSettings())
    assert (result.added, result.duplicates, store.history()[-1]["files"]) == (1, 1, 1)
    with pytest.raises(InputError, match="s3://logs/nights"):
        store.ingest("s3://logs/nights", LogSettings())

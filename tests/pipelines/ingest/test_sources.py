import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from tests.logs import rows
from tests.services import free_port
from tidegraph.pipelines.errors import InputError, UnreachableError
from tidegraph.pipelines.ingest import LogSettings, read_events, redact
from tidegraph.pipelines.ingest.feeds import network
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
        ("postgresql://host:5432/shop?password=se@cret", "postgresql://host:5432/shop?***"),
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


@contextmanager
def serving(answer):
    """A server whose GET requests go to `answer`, with their number."""

    class Handler(SimpleHTTPRequestHandler):
        requests = 0

        def do_GET(self):
            Handler.requests += 1
            answer(self, Handler.requests)

        def log_message(self, *_):
            pass

        def do_HEAD(self):
            self.send_error(405)

        def send_log(self, missing=0, pause=0):
            self.send_response(200)
            self.send_header("Content-Length", len(day(1)) + missing)
            self.end_headers()
            time.sleep(pause)
            self.wfile.write(day(1).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/log.csv?token=hunter2"
        server.shutdown()


@pytest.mark.parametrize(("status", "code"), [(503, 1), (429, 1), (404, 2), (403, 2)])
def test_a_status_is_named_and_only_the_servers_fault_is_exit_1(cli, no_waiting, caplog, status, code):
    with serving(lambda handler, _: handler.send_error(status)) as url:
        said = cli("ingest", url, code=code)
    assert f"answered {status}" in said and "hunter2" not in said + caplog.text
    assert said.count("Trying again") == (2 if code == 1 else 0)


def test_a_failure_that_passes_is_outlasted(no_waiting):
    with serving(
        lambda handler, number: handler.send_error(502) if number < 3 else handler.send_log()
    ) as url:
        assert len(read_events(url)) == 1


def test_a_download_that_breaks_off_or_falls_silent_is_the_networks_fault(no_waiting, monkeypatch):
    monkeypatch.setattr(network, "SILENCE_SECONDS", 0.1)
    for fault in ({"missing": 9}, {"pause": 0.3}):
        with (
            serving(lambda handler, _, fault=fault: handler.send_log(**fault)) as url,
            pytest.raises(UnreachableError),
        ):
            read_events(url)
    assert network.file_system(url)[0].client_kwargs["timeout"].total is None


def test_a_server_that_is_down_is_no_missing_log(no_waiting, monkeypatch):
    endpoint = f"http://127.0.0.1:{free_port()}"
    options = {"anon": True, "endpoint_url": endpoint, "config_kwargs": {"retries": {"max_attempts": 0}}}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    for url in (f"{endpoint}/log.csv", "s3://logs/days"):
        with pytest.raises(UnreachableError, match="Cannot reach"):
            read_events(url)

import os
from urllib.request import proxy_bypass

import httpx
import pytest

from tests.proxy import refusing_proxy
from tests.services import free_port
from tidegraph.storage.servers import MlflowServer, bypassing_proxy


@pytest.mark.parametrize(
    ("proxy", "exceptions"),
    [("HTTP_PROXY", "NO_PROXY"), ("http_proxy", "no_proxy"), ("ALL_PROXY", "NO_PROXY")],
)
def test_only_our_own_server_is_reached_past_the_proxy(monkeypatch, proxy, exceptions):
    team, excepted = (f"127.0.0.1:{free_port()}" for _ in range(2))
    with refusing_proxy(monkeypatch, proxy) as asked:
        monkeypatch.setenv(exceptions, excepted)
        before = dict(os.environ)
        with MlflowServer("unused") as server:  # never started, so a direct call finds the port closed
            for url in (server.url, f"http://{excepted}"):
                with pytest.raises(httpx.ConnectError):
                    httpx.get(url)
            assert httpx.get(f"http://{team}").status_code == 403
        assert len(asked) == 1 and os.environ == before


def test_servers_may_end_in_any_order(monkeypatch):
    monkeypatch.setenv("no_proxy", "mine")
    first = bypassing_proxy("first:1")
    first.__enter__()
    with bypassing_proxy("second:2"):
        first.__exit__(None, None, None)
        assert os.environ["no_proxy"] == "mine,second:2"
    assert os.environ["no_proxy"] == "mine"


def test_a_proxy_that_is_off_for_every_host_stays_off(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with bypassing_proxy("ours:1"):
        assert proxy_bypass("any")

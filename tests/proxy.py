"""A proxy on loopback that forwards nothing, and notes what it is asked for."""

from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread


@contextmanager
def refusing_proxy(monkeypatch, *variables):
    """Yields the request lines, while `variables` name this proxy and nothing else about proxies is set."""
    asked = []

    class Refusal(StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline().decode())
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with ThreadingTCPServer(("127.0.0.1", 0), Refusal) as server:
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        for name in variables:
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_address[1]}")
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield asked
        finally:
            server.shutdown()

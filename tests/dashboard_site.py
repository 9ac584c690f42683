"""The dashboard over a workspace, served by uvicorn on loopback, and its tables read back from the HTML."""

import re
import socket
from contextlib import contextmanager
from html import unescape
from threading import Thread

import httpx
import uvicorn

from tidegraph.dashboard import dashboard_app

LINKS = {"MLflow": "http://ada:secret@127.0.0.1:5000/", "Prefect": "http://127.0.0.1:4200/"}


@contextmanager
def serving(workspace, **options):
    app = dashboard_app(workspace.connect, workspace.reports, LINKS, **options)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", "", html)).split())


def table_after(html, element_id):
    """The cells of the first table that follows the element's start."""
    body = html.split(f'id="{element_id}"')[1].split("<tbody>")[1].split("</tbody>")[0]
    return [
        list(map(text_of, re.findall(r"<td.*?</td>", row, re.DOTALL))) for row in body.split("</tr>")[:-1]
    ]

"""The main module of each process that tidegraph starts. It dies with its parent, even after a SIGKILL.

Standard input is a pipe from the parent: a byte says that the child may touch its files, and the end of
the pipe that the parent is gone.
"""

import os
import runpy
import signal
import socket
import sys
from threading import Event, Thread

from ..pipelines.process import whole_process


def watch_parent(may_start: Event) -> None:
    while os.read(0, 1):
        may_start.set()
    os.killpg(0, signal.SIGKILL)


def serve_prefect(descriptor: int, may_start: Event) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(final=True), log_level="error", lifespan="on"))
    may_start.wait()
    server.run([socket.socket(fileno=descriptor)])


@whole_process()
def main() -> None:
    may_start = Event()
    Thread(target=watch_parent, args=[may_start], daemon=True).start()
    del sys.argv[0]
    if sys.argv[0] == "--prefect-socket":
        serve_prefect(int(sys.argv[1]), may_start)
    else:
        may_start.wait()
        runpy.run_module(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()

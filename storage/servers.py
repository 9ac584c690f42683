"""Child processes that never outlive their parent, among them Prefect's and MLflow's own servers."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal, Self

from ..pipelines.errors import SettingsError
from .databases import LocalDatabase
from .errors import OperationError

LOOPBACK = "127.0.0.1"
START_SECONDS = 300
NO_PROXY = "no_proxy"  # where it is set, libraries pass over the upper-case one


def listen(port: int = 0, host: str = LOOPBACK) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise SettingsError(
            f"Cannot listen on {host}:{port}: {error}. Choose another port or host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def bypassing_proxy(address: str) -> Iterator[None]:
    """This process, and those it starts, reach `address` directly."""
    was_set = NO_PROXY in os.environ
    before = os.environ.get(NO_PROXY, os.environ.get(NO_PROXY.upper(), ""))
    if before != "*":  # which means "every host" only when it stands alone
        os.environ[NO_PROXY] = f"{before},{address}".lstrip(",")
    try:
        yield
    finally:  # another server's entry may have come or gone meanwhile
        rest = ",".join(each for each in os.environ.pop(NO_PROXY, before).split(",") if each != address)
        if was_set or rest != before:
            os.environ[NO_PROXY] = rest


class Child:
    """A module run in a process group of its own. It touches no file before `start`, and ends with its `with` block."""

    def __init__(
        self, command: Sequence[str], settings: Mapping[str, str] | None = None, sockets: Sequence[int] = ()
    ) -> None:
        self._output = TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.child", *command],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env={**os.environ, **(settings or {})},
            pass_fds=sockets,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process, self._output, suppress(ProcessLookupError):
            os.killpg(
                self._process.pid, signal.SIGKILL
            )  # the servers' data is in SQLite, which survives that

    def start(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `failure` says why it has gone
            self._process.stdin.write(b"\n")

    def failure(self) -> str | None:
        """Wait for the end, and say what went wrong, if anything."""
        code = self._process.wait()
        if code < 0:
            return f"ended by {signal.Signals(-code).name}, perhaps for want of memory"
        self._output.seek(0)
        return (
            self._output.read().decode(errors="replace").strip().rpartition("\n")[2] or "failed"
            if code
            else None
        )


class Server(Child):
    """A child that listens on loopback. For as long as it lives, calls to it go past any proxy."""

    port: int

    def __init__(
        self, command: Sequence[str], settings: Mapping[str, str] | None = None, sockets: Sequence[int] = ()
    ) -> None:
        with ExitStack() as stack:
            stack.enter_context(bypassing_proxy(f"{LOOPBACK}:{self.port}"))
            super().__init__(command, settings, sockets)
            self._bypass = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        with self._bypass:
            super().__exit__()

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def wait(self) -> None:
        """Until it answers."""
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None:
            if time.monotonic() > deadline:
                raise OperationError(
                    f"The local server at {self.url} did not answer in {START_SECONDS} seconds."
                )
            connection = HTTPConnection(LOOPBACK, self.port, timeout=START_SECONDS)
            with closing(connection), suppress(OSError, HTTPException):
                connection.request("GET", "/api/health")
                connection.getresponse()
                return
            time.sleep(0.1)
        raise OperationError(f"The local {type(self).__name__} did not start: {self.failure()}")


class PrefectServer(Server):
    """Records flow runs in the workspace. For `ui` it also shows them, and for `schedule` also plans them."""

    def __init__(self, folder: Path, purpose: Literal["run", "ui", "schedule"], port: int = 0) -> None:
        self._database = LocalDatabase(folder, "prefect")
        self._opening = ExitStack()
        with listen(port) as listener:
            self.port = listener.getsockname()[1]
            self.api_url = f"{self.url}/api"
            settings = {
                "API_URL": self.api_url,
                "SERVER_UI_API_URL": "/api",
                "SERVER_UI_STATIC_DIRECTORY": folder / "ui",
                "SERVER_CORS_ALLOWED_ORIGINS": self.url,
                "SERVER_DATABASE_CONNECTION_URL": self._database.url("sqlite+aiosqlite"),
                "SERVER_DATABASE_MIGRATE_ON_START": not self._database.is_current(),
                "SERVER_DATABASE_TIMEOUT": 120,
                "SERVER_REGISTER_BLOCKS_ON_START": purpose != "run",
                "SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": purpose != "run",
                "SERVER_MEMO_STORE_PATH": folder / "blocks.toml",
                "_SERVER_EPHEMERAL": "1" if purpose == "run" else "",
                "_SERVER_WEBSERVER_ONLY": "1" if purpose == "ui" else "",
            }
            environment = {f"PREFECT_{name}": str(value) for name, value in settings.items()}
            super().__init__(["--prefect-socket", str(listener.fileno())], environment, [listener.fileno()])

    def __exit__(self, *failure: object) -> None:
        super().__exit__()
        self._opening.close()

    def start(self) -> None:
        self._opening.enter_context(self._database.opening())
        super().start()

    def wait(self) -> None:
        super().wait()
        self._database.mark_current()
        self._opening.close()


class MlflowServer(Server):
    def __init__(self, tracking_uri: str, port: int = 0) -> None:
        with listen(port) as listener:
            self.port = listener.getsockname()[1]
        options = [f"--host={LOOPBACK}", f"--port={self.port}", "--workers=1", "--no-serve-artifacts"]
        command = ["mlflow", "server", f"--backend-store-uri={tracking_uri}", *options]
        super().__init__(command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})

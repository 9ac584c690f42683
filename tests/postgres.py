"""A real PostgreSQL on loopback, which asks for a password."""

import glob
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tidegraph.storage.servers import listen

PASSWORD = "hunter2"


def initdb() -> str | None:
    return shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)  # noqa: PTH207


@contextmanager
def running_postgres() -> Iterator[str]:
    """Its URL, without a database."""
    programs, user = (
        Path(initdb()).parent,
        "nobody" if os.geteuid() == 0 else None,
    )  # it refuses to run as root
    with listen() as listener:
        port = listener.getsockname()[1]
    with TemporaryDirectory(prefix="postgres-") as home:

        def run(program, *arguments):
            command = [programs / program, "--pgdata", f"{home}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=home, stdout=subprocess.DEVNULL)

        Path(home, "password").write_text(PASSWORD)
        if user:
            shutil.chown(home, user)
        run(
            "initdb", "--no-sync", "--encoding=UTF8", "--username=ann", "--auth=password", "--pwfile=password"
        )
        run("pg_ctl", "start", "--log=log", "--options", f"-F -h 127.0.0.1 -p {port} -k {home}")
        try:
            yield f"postgresql://ann:{PASSWORD}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")

"""The SQLite files of Prefect and MLflow. Neither library survives two processes, or a kill, creating one."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock


class LocalDatabase:
    def __init__(self, folder: Path, library: str) -> None:
        self.path = folder / f"{library}.db"
        self._version = version(library)
        self._marker = folder / "version"  # of the library that last opened the database
        self._unfinished = folder / "unfinished"

    def url(self, dialect: str) -> str:
        return f"{dialect}:///{quote(str(self.path))}"  # SQLAlchemy decodes the path from 2.1 on

    def is_current(self) -> bool:
        return self.path.exists() and self._marker.exists() and self._marker.read_text() == self._version

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Keep others out, and discard a database whose creation was cut short."""
        self.path.parent.mkdir(exist_ok=True)
        with FileLock(self.path.with_name(".lock")):
            if self._unfinished.exists() or not self.path.exists():
                self._unfinished.touch()
                self._marker.unlink(missing_ok=True)
                for file in self.path.parent.glob(f"{self.path.name}*"):
                    file.unlink()
            yield

    def mark_current(self) -> None:
        self._unfinished.unlink(missing_ok=True)
        if not self.is_current():
            self._marker.write_text(self._version)

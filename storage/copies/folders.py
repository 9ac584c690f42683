"""A copy on any file system. Few can rename a folder at once, so one small file says which release counts."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...pipelines.errors import InputError, TidegraphError, UnreachableError
from ...pipelines.ingest.credentials import redact
from ...pipelines.ingest.feeds.network import file_system, network_errors, retried
from .contents import Contents

POINTER = "current.json"
_RELEASE = re.compile(r"(\d+)-[^\W_]+")


def copy_to_folder(url: str, contents: Contents, kept_numbers: Collection[int]) -> bool:
    """Whether it was behind. Older releases stay for as long as the workspace keeps them, for slow readers."""
    with _writable(url) as (filesystem, root):
        current = {}
        with suppress(FileNotFoundError):
            current = json.loads(filesystem.cat_file(f"{root}/{POINTER}"))
            contents.check_owner(current.get("workspace"), url, POINTER)
        folder = f"releases/{contents.release}"
        if is_behind := current.get("folder") != folder:
            for path in contents.tables.values():
                _put(filesystem, path, f"{root}/{folder}/{path.name}")
            pointer = {"folder": folder, "tables": list(contents.tables), "workspace": contents.workspace}
            filesystem.pipe_file(draft := f"{root}/.{POINTER}.part", json.dumps(pointer).encode())
            filesystem.mv(draft, f"{root}/{POINTER}")
        for release in filesystem.ls(f"{root}/releases", detail=False):
            found = _RELEASE.fullmatch(posixpath.basename(release.rstrip("/")))
            if found and found[0] != contents.release and int(found[1]) not in kept_numbers:
                for file in filesystem.find(release):
                    filesystem.rm_file(file)
                with suppress(OSError):  # a bucket has no folders
                    filesystem.rmdir(release)
        return is_behind


def upload(file: Path, url: str) -> None:
    def attempt() -> None:
        with _writable(url) as (filesystem, path):
            _put(filesystem, file, path)

    retried(attempt)


def _put(filesystem: Any, file: Path, path: str) -> None:
    if not filesystem.async_impl:  # those are object stores, where this would create a mistyped bucket
        filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
    filesystem.put_file(str(file), path)


@contextmanager
def _writable(url: str) -> Iterator[tuple[Any, str]]:
    try:
        with network_errors(redact(url)):
            filesystem, path = file_system(url)
            filesystem.invalidate_cache()
            yield filesystem, path.rstrip("/")
    except TidegraphError, UnreachableError:
        raise
    except Exception as error:  # each file system has errors of its own
        hint = " Install tidegraph[s3]." * ("s3fs" in str(error))
        raise InputError(f"Cannot write to {redact(url)}: {redact(error)[:300].rstrip('.')}.{hint}") from None

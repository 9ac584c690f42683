"""How much memory this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """The installed memory, or the lowest limit of the process's cgroup and its ancestors."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files():
        with suppress(
            OSError, ValueError
        ):  # a container does not see its ancestors, and no limit reads "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = PurePosixPath(path.lstrip("/"))
        for cgroup in (own, *own.parents):
            if not controllers:  # version 2
                yield CGROUP_ROOT / cgroup / "memory.max"
            elif "memory" in controllers.split(","):
                yield CGROUP_ROOT / "memory" / cgroup / "memory.limit_in_bytes"

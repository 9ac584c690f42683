"""Join a Ray cluster, and make sure that its nodes can do this workspace's work."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray.exceptions import AuthenticationError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...pipelines.errors import SettingsError
from ...storage.errors import OperationError

CONNECT_SECONDS = 5
ANSWER_SECONDS = 120
RETRIES = 3  # of a lost worker's share
T = TypeVar("T")


@dataclass(frozen=True)
class RayNodes:
    """The nodes that offer CPUs. Each runs one worker, the size of the smallest, because a worker holds a history."""

    nodes: dict[str, str]  # host names, by node id
    cpus: int
    device: str  # the `device` setting for a worker

    @classmethod
    def alive(cls, device: str = "auto") -> "RayNodes":
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        if not nodes:
            raise OperationError("No node of the Ray cluster offers a CPU. Start one that does.")
        without_gpu = [node["NodeManagerHostname"] for node in nodes if node["Resources"].get("GPU", 0) < 1]
        if without_gpu and device.startswith("cuda"):
            raise SettingsError(
                f"The device {device!r} needs a GPU on every Ray node, and {without_gpu[0]} offers none. "
                "Use --device cpu or auto."
            )
        return cls(
            {node["NodeID"]: node["NodeManagerHostname"] for node in nodes},
            int(min(node["Resources"]["CPU"] for node in nodes)),
            "cpu"
            if without_gpu
            else device.partition(":")[0],  # a worker sees only the GPU that Ray gives it
        )

    @property
    def gpus(self) -> int:
        """Reserved for each worker."""
        return int(self.device != "cpu")

    @property
    def task_options(self) -> dict[str, Any]:
        resources = {"num_cpus": self.cpus, "num_gpus": self.gpus}
        # Without max_calls=0, Ray ends a worker after each task that has a GPU, and its loaded model with it.
        return resources | {"max_calls": 0, "max_retries": RETRIES, "scheduling_strategy": "SPREAD"}

    def ask(self, question: Callable[[], T]) -> list[tuple[str, T]]:
        """Each node's host name and answer. It takes no CPU, so a busy cluster answers too."""
        task = ray.remote(num_cpus=0)(question)
        asked = [
            task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote()
            for node in self.nodes
        ]
        with failures("checking its nodes"):
            return list(zip(self.nodes.values(), ray.get(asked, timeout=ANSWER_SECONDS), strict=True))


@contextmanager
def connected(address: str, proof: Path, writing: bool) -> Iterator[None]:
    """Every node must find the workspace's file `proof`. A connection that the caller has made is used, and kept."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints there when a worker dies
            stack.callback(ray.shutdown)
            _connect(address)
        _check_nodes(proof, writing)
        yield


@contextmanager
def failures(doing: str) -> Iterator[None]:
    try:
        with terminable():
            yield
    except RayError as error:
        raise OperationError(f"Ray failed while {doing}: {gist(error)}") from error


@contextmanager
def terminable() -> Iterator[None]:
    """Ray's waits swallow what Prefect's handler of SIGTERM raises. So they are interrupted, and then it runs."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = threading.Event()

    def interrupt(*_: object) -> None:
        received.set()
        raise KeyboardInterrupt

    handler = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)  # also in place of the one that ray.init sets
        if received.is_set():
            signal.raise_signal(signal.SIGTERM)


def gist(error: BaseException) -> str:
    """Ray's messages hold whole tracebacks."""
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}"


def this_node() -> str:
    return f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}"


def _connect(address: str) -> None:
    try:
        if address != "auto":
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        with terminable():
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except AuthenticationError:
        raise OperationError(
            f"The Ray cluster at {address} needs its token. Put it in ~/.ray/auth_token or RAY_AUTH_TOKEN; "
            "for a cluster without one, set RAY_AUTH_MODE=disabled."
        ) from None
    except (OSError, RuntimeError, RayError) as error:
        raise OperationError(
            f"Cannot join the Ray cluster at {address} ({gist(error)}). Check that it runs, "
            "and that this machine is one of its nodes: ray start --address=HOST:PORT --num-cpus=0."
        ) from None


def _check_nodes(proof: Path, writing: bool) -> None:
    content, release = proof.read_bytes(), version("tidegraph")

    def inspect() -> tuple[str | None, bool]:
        """Nested, so that it is sent whole and runs on a node that lacks tidegraph."""
        found, shared = None, False
        with suppress(PackageNotFoundError):
            found = version("tidegraph")
        with suppress(OSError):
            shared = proof.read_bytes() == content and (not writing or os.access(proof.parent, os.W_OK))
        return found, shared

    for host, (found, shared) in RayNodes.alive().ask(inspect):
        if found != release:
            raise SettingsError(
                f"The Ray node {host} has {f'tidegraph {found}' if found else 'no tidegraph'}, and this is "
                f"{release}. Install the same version, with the ray extra, on every node."
            )
        if not shared:
            raise SettingsError(
                f"The Ray node {host} cannot {'read and write' if writing else 'read'} {proof.parent}. "
                "Put the workspace on storage that every node mounts at the same path."
            )

"""The trials of a comparison, spread over the workers. They write files; only the driver writes to MLflow."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_API_URL
from prefect_ray import RayTaskRunner
from prefect_ray.context import remote_options
from ray.exceptions import RayError

from ..trial_process import Ending, run_trial
from .cluster import CONNECT_SECONDS, RayNodes, gist, terminable, this_node


@contextmanager
def spread(trials: list[Path], ray_nodes: RayNodes) -> Iterator[list[Callable[[], Ending]]]:
    """Start them all, and lend for each a function that waits for its end."""
    flow = FlowRunContext.get()
    if not _reach_prefect(ray_nodes) or flow is None:
        # prefect-ray's tasks report to Prefect themselves, and the workspace's own server listens on loopback only.
        plain = ray.remote(**ray_nodes.task_options)(_trial)
        yield [partial(_ending, partial(ray.get, plain.remote(trial, ray_nodes.cpus))) for trial in trials]
        return
    task = Task(_trial, name="trial", cache_policy=NO_CACHE, persist_result=False)
    with RayTaskRunner[Ending]() as runner:
        # The flow's parameters would go to the workers too, and a log's URL may hold credentials.
        with flow.model_copy(update={"parameters": {}}), remote_options(**ray_nodes.task_options):
            futures = [runner.submit(task, {"trial": trial, "threads": ray_nodes.cpus}) for trial in trials]
        yield [partial(_ending, future.result) for future in futures]


def _trial(trial: Path, threads: int) -> Ending:
    return run_trial(trial, {"OMP_NUM_THREADS": str(threads)}) | {"node": this_node()}


def _ending(wait: Callable[[], Any]) -> Ending:
    try:
        with terminable():
            return wait()
    except RayError as error:
        return {"error": gist(error)}


def _reach_prefect(ray_nodes: RayNodes) -> bool:
    url = urlsplit(PREFECT_API_URL.value())
    server = (url.hostname, url.port or socket.getservbyname(url.scheme))

    def reaches() -> bool:
        try:
            socket.create_connection(server, CONNECT_SECONDS).close()
        except OSError:
            return False
        return True

    return all(answer for _, answer in ray_nodes.ask(reaches))

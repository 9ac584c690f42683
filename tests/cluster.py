"""A real Ray cluster of two nodes on loopback, which contacts nothing else. As a script it is that cluster."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

# Ray reads these at import, so the driver needs them first.
LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or else Ray learns its address from a route to a public resolver
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # even the fact that statistics are off would be reported
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RES_OPTIONS": "attempts:0",  # torch would ask a name server what 127.0.0.1 is called
    "RAY_worker_niceness": "0",  # or else any other process on the machine starves the workers
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
}


@contextmanager
def two_nodes():
    """Lends the address, and a function that kills the second node. Each node has one CPU."""
    assert "ray" not in sys.modules, "Ray was imported before it was asked for."
    with (
        TemporaryDirectory(prefix="ray", dir="/tmp") as folder,  # short, for the sockets' paths
        patch.dict(os.environ, LOOPBACK_ONLY | {"RAY_TMPDIR": folder}),
    ):
        # Without this file the head asks the clouds' metadata addresses where it runs.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        with subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=os.environ | {"HOME": folder},
        ) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:"), "The cluster did not start."
            yield address, partial(print, file=process.stdin, flush=True)


def serve():
    from ray.cluster_utils import Cluster

    with socket.create_server(("127.0.0.1", 0)) as listener:
        unused = listener.getsockname()[
            1
        ]  # the nodes send events to the dashboard's port, though there is none
    cluster = Cluster()
    node = {
        "dashboard_agent_listen_port": 0,
        "node_ip_address": "127.0.0.1",
        "object_store_memory": 80 * 2**20,
        "include_log_monitor": False,
    }
    cluster.add_node(include_dashboard=False, dashboard_port=unused, no_monitor=True, **node)
    second = cluster.add_node(**node)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
    cluster.shutdown()


if __name__ == "__main__":
    serve()

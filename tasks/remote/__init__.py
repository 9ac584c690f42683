"""Work spread over a Ray cluster. Nothing imports this package, or Ray, unless `ray_address` is set."""

import os
from importlib.util import find_spec

from ...pipelines.errors import SettingsError

if not (find_spec("ray") and find_spec("prefect_ray")):
    raise SettingsError(
        "ray_address needs Ray, which is not installed. Install tidegraph[ray] from where you got tidegraph, "
        "as in pip install '.[ray]', or leave the setting out."
    )

# Ray reads these at import.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")  # every epoch is saved anyway
# Left alone, it spends minutes on an address where it finds no cluster, or no node of this machine.
os.environ.setdefault("RAY_gcs_server_port_wait_time_s", "1")
os.environ.setdefault("RAY_py_gcs_connect_timeout_s", "5")
os.environ.setdefault("RAY_gcs_server_request_timeout_seconds", "15")

import gc
import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.browser import browser, tabs, visit  # noqa: F401
from tidegraph.pipelines.process import OBJECTS_BETWEEN_COLLECTIONS

pytest_plugins = ["tests.services", "tests.warehouses"]

settings.register_profile(
    "quick",
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# The models under test are tiny: a second thread would only compete with the servers that other tests start.
torch.set_num_threads(1)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # likewise in the commands that they run
gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures, and so do all that need the first run. Each such group stays in one process."""
    for item in items:
        shared = "first_run" in item.fixturenames
        item.add_marker(pytest.mark.xdist_group("first_run" if shared else item.path.stem))


def pytest_collection_finish():
    gc.freeze()  # the libraries stay, so no search for garbage need look at them


def pytest_sessionfinish():
    gc.unfreeze()  # or else extension modules report leaks at exit

import torch
from hypothesis import HealthCheck, settings

from tests.browser import browser, visit  # noqa: F401

pytest_plugins = ["tests.services"]

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# The models under test are tiny: a second thread would only compete with the servers that other tests start.
torch.set_num_threads(1)

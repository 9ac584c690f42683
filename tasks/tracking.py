"""Keep MLflow in step with the published release."""

from contextlib import AbstractContextManager

from prefect.runtime import flow_run

from ..storage.registry import Registry
from ..storage.retention import prune
from ..storage.tracking import Tracker
from .setup import Setup
from .step import say, step


@step
def open_tracking(setup: Setup) -> None:
    """Before any training, so that a server that is down costs none. It mends aliases that a kill left behind."""
    registry = Registry(Tracker(setup.workspace, setup.settings.run.name))
    if release := setup.previous:
        registry.follow(release)


def run(setup: Setup, action: str) -> AbstractContextManager[str]:
    """An MLflow run, by its id."""
    return Tracker(setup.workspace).run(action, flow_run=flow_run.name)


@step
def tidy(setup: Setup) -> None:
    """Move the aliases after the published link, and apply the retention."""
    registry = Registry(Tracker(setup.workspace))
    if release := setup.previous:
        registry.follow(release)
    for warning in prune(setup.workspace, registry, release, setup.settings.run.keep):
        say(warning)

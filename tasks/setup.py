"""The first step of a flow: settle its settings, and say how they differ from the last run's."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from prefect.runtime import deployment

from ..pipelines.errors import TidegraphError
from ..pipelines.models import DEFAULT_MODEL
from ..pipelines.recommending import Eligibility
from ..pipelines.recommending.saved import Description, describe
from ..pipelines.training.settings import TASK
from ..storage.releases import Memory, Release, current_release
from ..storage.remembered import recall, remember
from ..storage.workspace import Workspace
from .config import read_config
from .prepared import drop_history
from .remembering import DEPLOYMENT, FLAGS, combine
from .settings import AllSettings, Machine, resolved
from .step import say, step
from .wording import differences, spelled


@dataclass(frozen=True)
class Setup:
    workspace: Workspace
    settings: AllSettings
    memory: Memory  # its `settings` are still the last run's
    logs: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)

    @property
    def previous(self) -> Release | None:
        return current_release(self.workspace)

    @property
    def champion(self) -> Description | None:
        return describe(release.saved_model) if (release := self.previous) else None

    def with_champions_recipe(self, settings: AllSettings) -> AllSettings:
        return settings.with_recipe(recipe_of(champion)) if (champion := self.champion) else settings

    def memory_of(self, settings: AllSettings) -> Memory:
        return self.memory.model_copy(update={"settings": settings.remembered()})


def recipe_of(saved: Description) -> dict[str, Any]:
    return {"model": saved.name} | saved.settings.recipe()


@step
def check_workspace(workspace: Workspace) -> None:
    workspace.manifest()
    if release := current_release(workspace):
        release.verified(thorough=True)


@step
def configure(workspace: Workspace, logs: list[str], flags: Mapping[str, Any], config: str | None) -> Setup:
    logs, configured = logs_and_config(logs, config)
    previous = current_release(workspace)
    memory = recall(workspace, previous)
    combined = combine(memory, configured, flags, DEPLOYMENT if deployment.id else FLAGS)
    settings = AllSettings.parse(combined.values)
    if vain := {name: value for name, value in combined.overruled.items() if _differs(name, value, settings)}:
        say(
            f"Ignored, because a promotion by hand stands: {_listed(vain)}. To end that, change the recipe, the task "
            "or a filter where these are given, or promote another version."
        )
    changes = []
    if previous:
        champion = describe(previous.saved_model)
        settings = _pinned(settings, champion, previous) if previous.latest.pinned else settings
        before, kept = AllSettings.parse(memory.settings).remembered(), settings.remembered()
        changes = differences(before, kept) + list(
            _list_changes(champion.eligibility, Eligibility.read(settings.model))
        )
    for change in changes:
        say(f"Changed since the last run: {change}")
    # What a pin ignores must still count as new once the pin is lifted.
    is_pinned = previous and previous.latest.pinned
    return Setup(workspace, settings, memory if is_pinned else combined.memory, logs, changes)


def logs_and_config(logs: Iterable[str], config: str | None) -> tuple[list[str], dict[str, Any] | None]:
    """The logs named, or else the config file's; and that file's settings."""
    configured = read_config(config) if config else None
    if configured is not None:
        configured.pop("workspace", None)
        own_logs = configured.pop("logs")
        logs = logs or own_logs
    return [resolved(os.fspath(log)) for log in logs], configured


@contextmanager
def remembering(setup: Setup, settings: AllSettings) -> Iterator[None]:
    """The settings hold from here on, though the night be held or fail, unless they are what is refused."""
    workspace, previous = setup.workspace, setup.previous
    before = recall(workspace, previous)
    if (memory := setup.memory_of(settings)) != before:
        remember(workspace, previous, memory)
    try:
        yield
    except TidegraphError:
        if setup.previous == previous:
            # Before the first release there is nothing to go back to, so the task and the filters stay.
            rules_alone = setup.memory_of(settings.with_recipe({"model": DEFAULT_MODEL}))
            remember(workspace, previous, before if previous else rules_alone)
        raise


@contextmanager
def resources(workspace: Workspace, machine: Machine) -> Iterator[None]:
    """Join Ray, so that a cluster that cannot be used is refused before any work. Afterwards, free the history."""
    with ExitStack() as stack:
        stack.callback(drop_history)
        if machine.ray_address:
            from .remote.cluster import connected

            proof = workspace.scratch / f"shared-{uuid4().hex}"
            proof.write_text(proof.name, "utf-8")
            stack.enter_context(connected(machine.ray_address, proof, writing=True))
        yield


def _pinned(wanted: AllSettings, champion: Description, release: Release) -> AllSettings:
    task = {name: release.memory.settings.get(name) for name in TASK}
    settings = wanted.with_recipe(recipe_of(champion), **task)
    if ignored := differences(settings.remembered(), wanted.remembered()):
        say(
            f"Ignored, because the champion is pinned: {'; '.join(ignored)}. "
            f"`tidegraph promote {release.latest.champion}` lifts the pin."
        )
    return settings


def _differs(name: str, value: Any, settings: AllSettings) -> bool:
    try:
        return AllSettings.parse(settings.remembered() | {name: value}).remembered() != settings.remembered()
    except TidegraphError:  # a setting of another model
        return True


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={spelled(name, value)}" for name, value in values.items())


def _list_changes(old: Eligibility, new: Eligibility) -> Iterator[str]:
    """A file may have changed under the same name."""
    for name in ("allow", "block"):
        before, after = (set(getattr(rules, name) or ()) for rules in (old, new))
        if before != after:
            yield f"the {name} list gains {len(after - before):,} and loses {len(before - after):,} of its ids"

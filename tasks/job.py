"""What the steps of one flow run share. Their data passes through files in the workspace's scratch folder."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import UUID

from ..storage.releases import Release, current_release
from ..storage.workspace import Workspace
from .settings import Plan, resolved

if TYPE_CHECKING:
    from ..pipelines.models.settings import ModelSettings
    from ..storage.registry import Registry
    from ..storage.tracking import Tracker

Logs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


def listed(logs: Logs) -> list[str]:
    return [os.fspath(log) for log in ([logs] if isinstance(logs, str | os.PathLike) else logs or [])]


class Job:
    def __init__(
        self, workspace: Workspace, logs: Logs = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.workspace = workspace
        self.logs: list[str] = [resolved(log) for log in listed(logs)]
        self.plan = Plan.parse(settings or {})
        self.rehearsed: dict[str, Any] = {}
        self.last_task: UUID | None = None
        self.staged = workspace.scratch / "staged"
        self.dataset = workspace.scratch / "dataset"
        self.candidate = workspace.scratch / "candidate"
        self.clusters = workspace.scratch / "clusters"
        self.artifacts = workspace.scratch / "report"

    @cached_property
    def settings(self) -> "ModelSettings":
        self.plan.refuse_unknown()
        return self.plan.model_settings(self.plan.run.model)

    @cached_property
    def previous(self) -> Release | None:
        """What was published when the job took the workspace's lock."""
        return current_release(self.workspace)

    @cached_property
    def tracker(self) -> "Tracker":
        from ..storage.tracking import Tracker

        return Tracker(self.workspace, self.plan.run.name)

    @cached_property
    def registry(self) -> "Registry":
        from ..storage.registry import Registry

        return Registry(self.tracker)

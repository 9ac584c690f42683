"""What the steps of one flow run share. Their data passes through files in the workspace's scratch folder."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import UUID, uuid4

from ..storage.releases import Release, current_release
from ..storage.workspace import Workspace
from .settings import Plan, resolved

if TYPE_CHECKING:
    from ..pipelines.recommending import Recommender
    from ..pipelines.training.settings import ModelSettings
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
        self.model = self.plan.run.model  # the one that `settings` are for
        self.rehearsed: dict[str, Any] = {}
        self.last_task: UUID | None = None
        self.staged = workspace.scratch / "staged"
        self.events = workspace.scratch / "events.parquet"
        self.dataset = workspace.scratch / "dataset"
        self.candidate = workspace.scratch / "candidate"
        self.clusters = workspace.scratch / "clusters"
        self.artifacts = workspace.scratch / "report"
        self._closing = ExitStack()

    @contextmanager
    def working(self) -> Iterator["Job"]:
        """Hold the workspace's lock, and leave Ray before giving it up."""
        with self.workspace.writing(), self._closing:
            yield self

    @cached_property
    def on_ray(self) -> bool:
        """Whether work is spread. The first look joins the cluster, and checks it."""
        if self.plan.run.ray_address is None:
            return False
        from .remote.cluster import connected

        proof = self.workspace.scratch / f"shared-{uuid4().hex}"
        proof.write_text(proof.name, "utf-8")
        self._closing.enter_context(connected(self.plan.run.ray_address, proof, writing=True))
        return True

    @cached_property
    def settings(self) -> "ModelSettings":
        self.plan.refuse_unknown()
        return self.plan.model_settings(self.model)

    @cached_property
    def previous(self) -> Release | None:
        """What was published when the job took the workspace's lock."""
        return current_release(self.workspace)

    def refreshed(self, recommender: "Recommender", conditions: Mapping[str, Any]) -> "Recommender":
        """The same weights on the stored events, under these conditions."""
        from ..pipelines.recommending.reuse import refreshed

        events = self.workspace.store.write_event_file(
            self.events, conditions.get("where"), conditions.get("goal")
        )
        return refreshed(recommender, events, conditions)

    @cached_property
    def tracker(self) -> "Tracker":
        from ..storage.tracking import Tracker

        return Tracker(self.workspace, self.plan.run.name)

    @cached_property
    def registry(self) -> "Registry":
        from ..storage.registry import Registry

        return Registry(self.tracker)

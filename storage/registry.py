"""Versions in MLflow's model registry. The aliases follow the published release, never the other way."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from ..pipelines.errors import InputError
from .releases import Release
from .tracking import OWNER, Tracker, all_pages, download, tracking_place

CHAMPION, CHALLENGER, WINNER = "champion", "challenger", "winner"
ARTIFACT = "tidegraph.artifact"
# In runs:/ID/model and in .../ID/artifacts/model: the run, and the artifact at its top.
RUN_ARTIFACT = re.compile(r"(?:^runs:/+|.*/(?=\w+/artifacts\b))(\w+)(?:/artifacts\b)?/*([^/]*)")

Copies = dict[tuple[str, str], ModelVersion]  # by run and artifact, which is "" for all of a run's


class Registry:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.client, self.name = tracker, tracker.client, tracker.name
        try:
            self.client.get_registered_model(self.name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            self.client.create_registered_model(self.name)

    def register(self, run_id: str, package: Path, tags: Mapping[str, Any], artifact: str = "model") -> int:
        """A run's artifact gets one version, however often this is tried."""
        self.tracker.upload(run_id, package, artifact)
        for number, version in sorted(self.versions().items()):
            if (version.run_id, version.tags[ARTIFACT]) == (run_id, artifact):
                return number
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{artifact}"
        tags = {name: str(value) for name, value in tags.items()} | {
            OWNER: self.tracker.owner,
            ARTIFACT: artifact,
        }
        return int(self.client.create_model_version(self.name, source, run_id, tags).version)

    def versions(self) -> dict[int, ModelVersion]:
        """Only those that this workspace registered."""
        found = all_pages(partial(self.client.search_model_versions, f"name = '{self.name}'"))
        return {int(each.version): each for each in found if each.tags.get(OWNER) == self.tracker.owner}

    def copies(self, run_ids: Collection[str], apart_from: Collection[int]) -> Copies:
        """Versions of any model that point to these runs' files, apart from these numbers of our own model."""
        copies: Copies = {}
        for version in all_pages(self.client.search_model_versions) if run_ids else []:
            if version.name == self.name and int(version.version) in apart_from:
                continue
            location = version.source or ""
            if location.startswith("models:") and (not version.run_id or version.run_id in run_ids):
                location = self.client.get_model_version_download_uri(version.name, version.version)
            if (found := RUN_ARTIFACT.match(location)) and found[1] in run_ids:
                copies[found[1], found[2]] = version
        return copies

    def version(self, number: int) -> ModelVersion:
        versions = self.versions()
        if number not in versions:
            listed = ", ".join(map(str, sorted(versions))) or "none yet"
            raise InputError(f"The model {self.name} has no version {number}. Its versions are: {listed}.")
        return versions[number]

    def fetch(self, version: ModelVersion, folder: Path) -> Path | None:
        """The version's package, unless its files have been deleted."""
        return download(self.client, str(version.run_id), version.tags[ARTIFACT], folder)

    def aliases(self) -> dict[str, int]:
        return {
            alias: int(number)
            for alias, number in self.client.get_registered_model(self.name).aliases.items()
        }

    def point(self, alias: str, number: int) -> None:
        self.client.set_registered_model_alias(self.name, alias, str(number))

    def holds(self, release: Release) -> bool:
        """Whether the release's version numbers are this registry's."""
        return (release.registry, release.name) == (tracking_place(), self.name)

    def follow(self, release: Release) -> None:
        if not self.holds(release):
            return
        standing, versions = self.aliases(), self.versions()
        for alias, number in ((CHAMPION, release.latest.champion), (CHALLENGER, release.challenger)):
            if number in versions and number != standing.get(alias):
                self.point(alias, number)
            elif number is None and alias in standing:
                self.client.delete_registered_model_alias(self.name, alias)

    def delete(self, number: int) -> None:
        self.client.delete_model_version(self.name, str(number))

"""MLflow runs: on SQLite in the workspace or, with MLFLOW_TRACKING_URI, on a team's server."""

import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from ..pipelines.errors import InputError
from ..pipelines.ingest import redact
from .databases import LocalDatabase
from .errors import OperationError
from .workspace import Workspace

DEFAULT_NAME = "tidegraph"
EMBEDDED = "embedded"
OWNER, KEPT = "tidegraph.workspace", "tidegraph.has_artifacts"


def team_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_place() -> str:
    """Names the registry in use, without credentials."""
    return redact(team_uri() or EMBEDDED)


def connect(workspace: Workspace) -> MlflowClient:
    """Fails at once if the server does not answer."""
    uri = team_uri()
    if uri is None:
        return _embedded_client(workspace.require())
    try:
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
    except MlflowException as error:
        raise OperationError(
            f"Cannot use the MLflow server at {redact(uri)}. Start it, or unset MLFLOW_TRACKING_URI to track "
            f"in the workspace. ({redact(error.message)})"
        ) from None
    return client


def download(client: MlflowClient, run_id: str, path: str, folder: Path) -> Path | None:
    """A folder of a run's artifacts, or None if the run has no such folder."""
    try:
        listed = client.list_artifacts(run_id, path)
    except MlflowException as error:
        if error.get_http_status_code() >= 500:
            raise
        raise InputError(f"MLflow has no run {run_id!r}. `tidegraph sql 'FROM runs'` lists them.") from None
    folder.mkdir(parents=True, exist_ok=True)
    return Path(client.download_artifacts(run_id, path, str(folder))) if listed else None


class Tracker:
    """The runs of one workspace. Its experiment and its registered model share one `name`."""

    def __init__(self, workspace: Workspace, name: str | None = None) -> None:
        self.client = connect(workspace)
        manifest = workspace.manifest()
        self.owner = manifest["id"]
        self.name = name or manifest.get("name") or self._free_name()
        workspace.establish(name=self.name)
        self.experiment = self._experiment(None if team_uri() else workspace.mlflow / "artifacts")

    @contextmanager
    def run(self, name: str, parent: str | None = None) -> Iterator[str]:
        tags = {"mlflow.parentRunId": parent} if parent else {OWNER: self.owner, KEPT: "yes"}
        if not parent:  # writers take turns, so whatever still runs was killed
            for run in self.runs("attributes.status = 'RUNNING'"):
                self.client.set_terminated(run.info.run_id, "KILLED")
        run_id = self.client.create_run(self.experiment, tags=tags, run_name=name).info.run_id
        try:
            yield run_id
        except BaseException as error:
            self.client.set_terminated(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        self.client.set_terminated(run_id)

    def runs(self, condition: str) -> list[Run]:
        """Newest first."""
        return self.client.search_runs([self.experiment], f"tags.`{OWNER}` = '{self.owner}' AND {condition}")

    def log_settings(self, run_id: str, settings: Mapping[str, Any]) -> None:
        params = [Param(name, redact(str(value))[:5000]) for name, value in settings.items()]
        self.client.log_batch(run_id, params=params)

    def log_metrics(self, run_id: str, *steps: Mapping[str, float | None]) -> None:
        """Several mappings make curves."""
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, value, now, step)
            for step, values in enumerate(steps, 1)
            for name, value in values.items()
            if value is not None
        ]
        self.client.log_batch(run_id, metrics=metrics)

    def delete_artifacts(self, run: Run) -> None:
        """The run's settings and metrics stay."""
        repository = get_artifact_repository(run.info.artifact_uri, tracking_uri=self.client.tracking_uri)
        for artifact in repository.list_artifacts():
            repository.delete_artifacts(artifact.path)
        self.client.set_tag(run.info.run_id, KEPT, "no")

    def _free_name(self) -> str:
        """Two workspaces on one server must not move each other's champion."""
        taken = self.client.get_experiment_by_name(DEFAULT_NAME)
        mine = taken is None or taken.tags.get(OWNER) == self.owner
        return DEFAULT_NAME if mine else f"{DEFAULT_NAME}-{self.owner[:8]}"

    def _experiment(self, artifacts: Path | None) -> str:
        if found := self.client.get_experiment_by_name(self.name):
            if found.lifecycle_stage != "active":
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id
        location = artifacts.as_uri() if artifacts else None
        return self.client.create_experiment(self.name, location, {OWNER: self.owner})


def _embedded_client(workspace: Workspace) -> MlflowClient:
    database = LocalDatabase(workspace.mlflow, "mlflow")
    uri = f"sqlite:///{quote(str(database.path))}"
    with database.opening():
        if database.path.exists() and not database.is_current():
            subprocess.run([sys.executable, "-P", "-m", "mlflow", "db", "upgrade", uri], check=True)
        client = MlflowClient(uri, uri)
        database.mark_current()
        _follow_move(database.path, (workspace.mlflow / "artifacts").as_uri())
    return client


def _follow_move(database: Path, artifacts: str) -> None:
    """MLflow stores absolute paths. Left alone, a copied workspace would write to, and prune, the original."""
    columns = [
        ("experiments", "artifact_location"),
        ("runs", "artifact_uri"),
        ("model_versions", "source"),
        ("model_versions", "storage_location"),
    ]
    with closing(sqlite3.connect(database, timeout=60)) as db, db:
        owned = "SELECT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) WHERE key = ?"
        for (old,) in set(db.execute(owned, [OWNER])) - {(artifacts,)}:
            for table, column in columns:
                db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [old, artifacts])

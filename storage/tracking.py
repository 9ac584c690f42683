"""MLflow runs: on SQLite in the workspace or, with MLFLOW_TRACKING_URI, on a team's server."""

import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from mlflow.utils.uri import is_databricks_uri

from ..pipelines.errors import InputError
from ..pipelines.ingest import redact
from .artifacts import RunArtifacts, require_driver
from .databases import LocalDatabase
from .errors import OperationError
from .run_names import run_name
from .workspace import Workspace

DEFAULT_NAME = "tidegraph"
EMBEDDED = "embedded"
SHARING_RUNS = 5
OWNER, KEPT = "tidegraph.workspace", "tidegraph.has_artifacts"


def team_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def registry_uri() -> str | None:
    """Only where the registry is not the tracking server's own."""
    uri = os.environ.get("MLFLOW_REGISTRY_URI")
    return uri if uri and uri != team_uri() else None


def tracking_place() -> str:
    """Names the tracking server and the registry in use, without credentials."""
    place = redact(team_uri() or EMBEDDED)
    return f"{place} with the registry {redact(registry)}" if (registry := registry_uri()) else place


def connect(workspace: Workspace) -> MlflowClient:
    """Fails at once if a server does not answer."""
    if uri := team_uri():
        with _reaching(uri, "MLFLOW_TRACKING_URI", "track in the workspace"):
            MlflowClient(uri, uri).search_experiments(max_results=1)
    else:
        uri = _open_embedded(workspace.require())
    client = MlflowClient(uri, registry_uri() or uri)
    if registry := registry_uri():
        with _reaching(registry, "MLFLOW_REGISTRY_URI", "register models where the runs are"):
            client.search_registered_models(max_results=1)
    return client


def experiment_name(tracking_uri: str, name: str) -> str:
    """On Databricks, an experiment is a path in the workspace."""
    return f"/Shared/{name}" if is_databricks_uri(tracking_uri) else name


def all_pages[T](search: Callable[..., PagedList[T]]) -> list[T]:
    found = list(page := search())
    while page.token:
        found += (page := search(page_token=page.token))
    return found


def download(client: MlflowClient, run_id: str, path: str, folder: Path) -> Path | None:
    """A folder of a run's artifacts, or None if the run has no such folder."""
    try:
        run = client.get_run(run_id)
    except MlflowException as error:
        if error.get_http_status_code() >= 500:
            raise
        raise InputError(f"MLflow has no run {run_id!r}. `tidegraph sql 'FROM runs'` lists them.") from None
    require_driver(run.info.artifact_uri)
    return RunArtifacts(client, run).download(path, folder)


class Tracker:
    """The runs of one workspace. Its experiment and its registered model share one `name`."""

    def __init__(self, workspace: Workspace, name: str | None = None) -> None:
        self.client = connect(workspace)
        manifest = workspace.manifest()
        self.owner, self._place = manifest["id"], workspace.path
        self.name = name or manifest.get("name") or self._free_name()
        workspace.establish(name=self.name)
        self.experiment = self._experiment(None if team_uri() else workspace.mlflow / "artifacts")
        require_driver(self.client.get_experiment(self.experiment).artifact_location)

    @contextmanager
    def run(self, action: str, parent: str | None = None, flow_run: str | None = None) -> Iterator[str]:
        """Named as its Prefect `flow_run` is, or would be, followed by `action`. A nested run has only the action."""
        name = action if parent else f"{flow_run or run_name(self._place)} {action}"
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
        return self._search(condition, ViewType.ACTIVE_ONLY)

    def kept_runs(self) -> list[Run]:
        """Those that still have artifacts, newest first, also if they were deleted in MLflow's UI."""
        marked = self._search(f"tags.`{KEPT}` = 'yes'", ViewType.ALL)
        return [run for run in marked if _is_active(run) or RunArtifacts(self.client, run).names()]

    def mark_cleared(self, run: Run) -> None:
        """Its artifacts are gone. A deleted run takes no tag, so `kept_runs` looks at the files of those."""
        if _is_active(run):
            self.client.set_tag(run.info.run_id, KEPT, "no")

    def upload(self, run_id: str, folder: Path, name: str) -> None:
        """Files that the latest runs have too are shared with them, where the artifact store allows."""
        latest = self.kept_runs()[:SHARING_RUNS]
        own, *beside = (RunArtifacts(self.client, run) for run in (self.client.get_run(run_id), *latest))
        own.upload(folder, name, beside)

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

    def _search(self, condition: str, view: int) -> list[Run]:
        mine = f"tags.`{OWNER}` = '{self.owner}' AND {condition}"
        return all_pages(partial(self.client.search_runs, [self.experiment], mine, view))

    def _free_name(self) -> str:
        """Two workspaces on one server must not move each other's champion."""
        taken = self.client.get_experiment_by_name(experiment_name(self.client.tracking_uri, DEFAULT_NAME))
        mine = taken is None or taken.tags.get(OWNER) == self.owner
        return DEFAULT_NAME if mine else f"{DEFAULT_NAME}-{self.owner[:8]}"

    def _experiment(self, artifacts: Path | None) -> str:
        name = experiment_name(self.client.tracking_uri, self.name)
        if found := self.client.get_experiment_by_name(name):
            if found.lifecycle_stage != "active":
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id
        location = artifacts.as_uri() if artifacts else None
        return self.client.create_experiment(name, location, {OWNER: self.owner})


def _is_active(run: Run) -> bool:
    return run.info.lifecycle_stage == "active"


@contextmanager
def _reaching(uri: str, variable: str, otherwise: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise OperationError(
            f"Cannot use the MLflow server at {redact(uri)}. Start it, or unset {variable} to {otherwise}. "
            f"({redact(error.message)})"
        ) from None


def _open_embedded(workspace: Workspace) -> str:
    """The URI of the workspace's own database, made or upgraded as needed."""
    database = LocalDatabase(workspace.mlflow, "mlflow")
    uri = database.url("sqlite")
    with database.opening():
        if database.path.exists() and not database.is_current():
            subprocess.run([sys.executable, "-P", "-m", "mlflow", "db", "upgrade", uri], check=True)
        MlflowClient(uri, uri)  # creates the tables
        database.mark_current()
        _follow_move(database.path, (workspace.mlflow / "artifacts").as_uri())
    return uri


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

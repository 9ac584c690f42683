import sqlite3
from contextlib import closing
from functools import partialmethod
from pathlib import Path
from tempfile import mkdtemp

import pytest
from mlflow import MlflowClient
from mlflow.store.artifact import artifact_repository_registry as stores
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from tidegraph.storage.artifacts import RunArtifacts
from tidegraph.storage.flow_records import prune_flow_runs
from tidegraph.storage.registry import Registry
from tidegraph.storage.releases import Entry, Release
from tidegraph.storage.retention import discard_versions, prune
from tidegraph.storage.tracking import Tracker, tracking_place
from tidegraph.storage.workspace import Workspace

pytestmark = pytest.mark.xdist_group("test_tracking")  # they share a database


class Nights:
    """Runs that each leave a version, an artifact, a report and an entry. Run n registers version n."""

    def __init__(self, workspace, package):
        self.workspace, self.package = workspace, package
        self.registry = Registry(Tracker(workspace))
        self.client, self.runs, self.entries = self.registry.client, {}, []

    def add(self, *kinds, weights_of=None):
        for kind in kinds:
            with self.registry.tracker.run(kind) as run_id:
                number = self.registry.register(run_id, self.package, {})
                self.client.log_artifacts(run_id, str(self.package), "report")
            (self.workspace.reports / run_id).mkdir(parents=True)
            self.runs[number] = run_id
            if kind == "failure":
                self.client.set_terminated(run_id, "FAILED")
            elif kind != "comparison":
                entry = Entry.model_construct(
                    run_id=run_id,
                    action="promote" if kind == "promotion" else "run",
                    trained=kind not in ("refresh", "promotion"),
                    champion=number,
                    weights_of=weights_of or number,
                )
                self.entries.append(entry)

    def prune(self, keep=1):
        release = Release.model_construct(
            registry=tracking_place(), name=self.registry.name, entries=self.entries
        )
        return prune(self.workspace, self.registry, release, keep)

    def artifacts(self, number):
        return RunArtifacts(self.client, self.client.get_run(self.runs[number])).names()

    def whole_versions(self):
        versions = self.registry.versions()
        for version in versions.values():
            folder = self.registry.fetch(version, Path(mkdtemp(dir=self.workspace.scratch)))
            assert {file.name for file in folder.iterdir()} == {"MLmodel", "weights"}
        return set(versions)

    def kept(self):
        """The runs that have everything, while the others have nothing."""
        kept = self.whole_versions()
        run_ids = {self.runs[number] for number in kept}
        assert {number for number in self.runs if self.artifacts(number)} == kept
        assert {folder.name for folder in self.workspace.reports.iterdir()} == run_ids
        assert {run.info.run_id for run in self.registry.tracker.kept_runs()} == run_ids
        return kept


@pytest.fixture
def nights(tracked, package):
    return Nights(tracked, package)


def test_other_runs_never_push_out_a_training(nights):
    nights.add("training", "training", "training", "refresh", "comparison", "promotion", "refresh", "failure")
    assert nights.prune(keep=None) == [] and nights.kept() == {1, 2, 3, 4, 5, 6, 7}
    assert nights.prune(keep=2) == [] and nights.kept() == {2, 3, 6, 7}


def test_what_is_in_use_stays_however_old(nights):
    nights.add("training", "training", "training", "training", "refresh")
    nights.add("promotion", "comparison", weights_of=1)
    nights.registry.point("mine", 2)
    assert nights.prune() == [] and nights.kept() == {1, 2, 4, 5, 6, 7}


def test_every_page_of_runs_and_versions_is_read(nights, monkeypatch):
    nights.add("training", "training", "training", "training")
    nights.client.copy_model_version("models:/tidegraph/1", "theirs")
    nights.add("training")
    for search in ("search_runs", "search_model_versions"):
        monkeypatch.setattr(MlflowClient, search, partialmethod(getattr(MlflowClient, search), max_results=1))
    assert nights.prune() == [] and nights.whole_versions() == {1, 5}


def borrow(client, how, run_id):
    if how.startswith("a copy"):
        client.copy_model_version("models:/tidegraph/1", "staging" if how == "a copy of a copy" else "theirs")
        if how == "a copy of a copy":
            client.copy_model_version("models:/staging/1", "theirs")
            client.delete_registered_model("staging")
        return
    client.create_registered_model("theirs")
    root = client.get_run(run_id).info.artifact_uri
    client.create_model_version("theirs", how.format(run=run_id, root=root))


@pytest.mark.parametrize(
    "how",
    ["a copy", "a copy of a copy", "models:/tidegraph/1", "runs:/{run}/model", "{root}/model/", "{root}"],
)
def test_files_stay_for_as_long_as_another_model_points_to_them(nights, how):
    nights.add("training", "training")
    borrow(nights.client, how, nights.runs[1])
    assert nights.prune() == []
    assert discard_versions(nights.workspace, nights.registry, [1]) == {1: "copied to model theirs version 1"}
    assert nights.whole_versions() == {1, 2}
    assert ("report" in nights.artifacts(1)) == (how == "{root}")
    nights.client.delete_registered_model("theirs")
    assert nights.prune() == [] and nights.kept() == {2}


def test_runs_deleted_in_the_ui_are_kept_and_pruned_like_the_rest(nights):
    nights.add("training", "training")
    for run_id in nights.runs.values():
        nights.client.delete_run(run_id)
    nights.registry.point("champion", 2)
    assert nights.prune() == [] and nights.kept() == {2}
    assert {nights.client.get_run(run).info.lifecycle_stage for run in nights.runs.values()} == {"deleted"}


def test_discarding_takes_only_the_versions_and_their_packages(nights):
    nights.add("training", "training")
    beside = nights.registry.register(nights.runs[1], nights.package, {}, "champion")
    nights.registry.point("champion", 1)
    for _ in range(2):
        assert discard_versions(nights.workspace, nights.registry, [1]) == {}
    assert nights.whole_versions() == {2, beside} and nights.artifacts(1) == {"champion", "report"}
    assert (nights.workspace.reports / nights.runs[1]).exists()


@pytest.fixture
def remote(nights, monkeypatch):
    """The same folders as a store of another kind, whose way of deleting a test can set."""

    class Remote(ArtifactRepository):
        def __init__(self, artifact_uri, **options):
            super().__init__(artifact_uri, **options)
            self.local = LocalArtifactRepository(artifact_uri)

        def log_artifact(self, *arguments):
            self.local.log_artifact(*arguments)

        def log_artifacts(self, *arguments):
            self.local.log_artifacts(*arguments)

        def list_artifacts(self, path=None):
            return self.local.list_artifacts(path)

        def _download_file(self, remote_file_path, local_path):
            self.local._download_file(remote_file_path, local_path)

    nights.add("training", "training", "training")
    with monkeypatch.context() as patch:
        patch.setitem(stores._artifact_repository_registry._registry, "file", Remote)
        yield Remote, patch.undo


def unable(self, name):
    raise NotImplementedError("This artifact repository does not support deleting artifacts")


def silent(self, name):
    """As S3 is for an account that may not delete."""


def halfway(self, name):
    path = Path(self.local.artifact_dir, name)
    if path.is_file():
        return path.unlink()
    next(path.iterdir()).unlink()
    raise ConnectionError("The connection was lost")


@pytest.mark.parametrize(("delete", "left"), [(unable, {1, 2, 3}), (silent, {1, 2, 3}), (halfway, {3})])
def test_a_store_that_cannot_delete_gives_a_warning_and_no_half_version(nights, remote, delete, left):
    store, mend = remote
    store.delete_artifacts = delete
    assert "cannot be deleted" in discard_versions(nights.workspace, nights.registry, [1])[1]
    [warning] = nights.prune()
    assert "for 2 runs" in warning and nights.whole_versions() == left
    mend()
    assert nights.prune() == [] and nights.kept() == {3}


def test_nothing_goes_while_copies_cannot_be_looked_for(nights, monkeypatch):
    nights.add("training", "training")
    nights.client.copy_model_version("models:/tidegraph/1", "theirs")
    monkeypatch.setattr(MlflowClient, "get_model_version_download_uri", lambda *_: unable(None, None))
    assert len(nights.prune()) == 1 and nights.kept() == {1, 2}


def test_prefects_records_go_unless_they_are_recent_or_of_a_kept_run(first_run, tmp_path):
    (workspace := Workspace(tmp_path)).prefect.mkdir()
    with closing(sqlite3.connect(workspace.prefect / "prefect.db", autocommit=True)) as db:
        with closing(sqlite3.connect(first_run.workspace.prefect / "prefect.db")) as original:
            original.backup(db)

        def counts():
            tables = ("flow_run", "task_run", "task_run_state", "log", "events")
            return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]

        name = Tracker(first_run.workspace).kept_runs()[-1].info.run_name
        for day, state in enumerate(["FAILED", "COMPLETED", "SCHEDULED"], 1):
            db.execute(
                """INSERT INTO flow_run (id, name, flow_id, state_type, created)
                   SELECT ?1, ?1, id, ?2, datetime('now', ?1 || ' days') FROM flow LIMIT 1""",
                [str(10 + day), state],
            )
        before = counts()
        assert all(before)
        prune_flow_runs(workspace, 2, [name])
        assert counts() == [*before[:-1], 0]
        prune_flow_runs(workspace, 2, [])
        assert counts() == [3, 0, 0, 0, 0]

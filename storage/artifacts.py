"""The files of one MLflow run, wherever the experiment stores them."""

import shutil
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from ..pipelines.ingest import redact
from .errors import OperationError
from .files import replace_file

LEAST_SHARED = 100_000  # bytes. Smaller files, such as MLmodel, are those that people edit.
PROBE = "deletion-probe"
# The module, and its package, that MLflow imports for a store that no server proxies.
DRIVERS = {
    "s3": ("boto3", "boto3"),
    "gs": ("google.cloud.storage", "google-cloud-storage"),
    "wasbs": ("azure.storage.blob", "azure-storage-blob"),
    "abfss": ("azure.storage.filedatalake", "azure-storage-file-datalake"),
}


def require_driver(location: str) -> None:
    if driver := DRIVERS.get(urlsplit(location).scheme):
        module, package = driver
        try:
            import_module(module)
        except ImportError:
            raise OperationError(
                f"MLflow keeps the artifacts at {redact(location)}, which needs the package {package}. "
                f"Run `pip install {package}`."
            ) from None


class RunArtifacts:
    """The client's own methods cache a run's folder by its id, which a copied workspace shares with its original."""

    def __init__(self, client: MlflowClient, run: Run) -> None:
        self._repository = get_artifact_repository(run.info.artifact_uri, tracking_uri=client.tracking_uri)

    def names(self) -> set[str]:
        """Of the files and folders at the top."""
        return {artifact.path for artifact in self._repository.list_artifacts()}

    def download(self, name: str, folder: Path) -> Path | None:
        if not self._repository.list_artifacts(name):
            return None
        folder.mkdir(parents=True, exist_ok=True)
        return Path(self._repository.download_artifacts(name, str(folder)))

    def upload(self, folder: Path, name: str, beside: Sequence["RunArtifacts"] = ()) -> None:
        """On a local disk, a large file that one of those runs has already takes no more room."""
        if not (own := self._local_folder):
            self._repository.log_artifacts(str(folder), name)
            return
        known = [file for run in beside if run._local_folder for file in run._local_folder.rglob("*")]
        for file in filter(Path.is_file, folder.rglob("*")):
            twins = [each for each in known if each.name == file.name and file.stat().st_size >= LEAST_SHARED]
            replace_file(own / name / file.relative_to(folder), file, twins)

    @property
    def _local_folder(self) -> Path | None:
        store = self._repository
        return Path(store.artifact_dir) if isinstance(store, LocalArtifactRepository) else None

    def upload_page(self, page: Path) -> None:
        """On the same disk it takes no more room. That is safe for pages, which are replaced but never edited."""
        if own := self._local_folder:
            replace_file(own / page.name, page, [page])
        else:
            self._repository.log_artifact(str(page))

    def delete(self, name: str) -> None:
        if not (own := self._local_folder):
            self._repository.delete_artifacts(name)
        # MLflow's own deletion decodes a local path twice, so with a % in it that names another folder.
        elif (path := own / name).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        if name in self.names():  # MLflow does not pass on S3's refusal
            raise PermissionError("the artifact store refused")

    def require_deletable(self) -> None:
        """Try it on an empty file. Some stores, and some accounts, can write but not delete."""
        with TemporaryDirectory() as folder:
            (probe := Path(folder, PROBE)).touch()
            self._repository.log_artifact(str(probe))
        self.delete(PROBE)

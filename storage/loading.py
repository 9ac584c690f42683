"""Open a model wherever a user may have it: a saved folder, a workspace, an MLflow package or a registry."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from ..pipelines.errors import InputError
from ..pipelines.ingest import redact
from ..pipelines.recommending import Recommender, saved
from .pyfunc import Package
from .releases import MODEL, require_release
from .workspace import DEFAULT_WORKSPACE, Workspace

MLFLOW_SCHEMES = ("models:/", "runs:/")


def load(
    folder: str | os.PathLike[str], device: str = "auto", *, workspace: str | os.PathLike[str] | None = None
) -> Recommender:
    """A saved model, a workspace's champion, a `published/model`, or a `models:/` or `runs:/` URI.

    A URI is looked up where MLflow has been told to track, or else in the `workspace`.
    """
    if isinstance(folder, str) and folder.startswith(MLFLOW_SCHEMES):
        with TemporaryDirectory(prefix="tidegraph-") as scratch:
            return load(_download(folder, scratch, workspace), device)
    path = Path(folder).expanduser().resolve()  # once, because `published` may move while this reads
    if (path / saved.MANIFEST).exists():
        return saved.load(path, device)
    for package in (path, path / MODEL):
        if (package / "MLmodel").exists():
            return Package(package, device).recommender
    if any((path / name).exists() for name in ("workspace.json", "releases")):
        return Package(require_release(Workspace(path)).package, device).recommender
    return saved.load(path, device)  # which says what is missing


def _download(uri: str, scratch: str, workspace: str | os.PathLike[str] | None) -> str:
    import mlflow
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.utils.models import get_model_name_and_version

    from .tracking import connect, registry_uri

    try:
        if not workspace and (mlflow.is_tracking_uri_set() or registry_uri()):
            return mlflow.artifacts.download_artifacts(uri, dst_path=scratch)
        client, location = connect(Workspace(workspace or DEFAULT_WORKSPACE)), uri
        if uri.startswith(
            "models:"
        ):  # MLflow would look it up in the process's registry, whichever it is given
            location = client.get_model_version_download_uri(*get_model_name_and_version(client, uri))
        return mlflow.artifacts.download_artifacts(
            location, dst_path=scratch, tracking_uri=client.tracking_uri
        )
    except MlflowException as error:
        raise InputError(f"Cannot fetch the model {uri}: {redact(error.message)}") from None

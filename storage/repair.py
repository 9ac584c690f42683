"""Mending the workspace's small files. Each function says what it did, and does nothing to a whole file."""

from .errors import DamageError
from .releases import Release
from .remembered import recall
from .tracking import OWNER, connect, tracking_place
from .workspace import Workspace


def repair_manifest(workspace: Workspace, release: Release | None) -> list[str]:
    """MLflow's runs carry the workspace's id, by which it knows its versions."""
    try:
        workspace.manifest()
    except DamageError:
        facts = {"name": release.name} if release else {}
        if release and release.registry == tracking_place():
            facts["id"] = connect(workspace).get_run(release.latest.run_id).data.tags[OWNER]
        elif release:
            raise DamageError(
                f"{workspace.manifest_file} can only be restored from the MLflow server that has the champion "
                f"({release.registry}). Set MLFLOW_TRACKING_URI as it was for the last run, and try again."
            ) from None
        workspace.write_manifest(**facts)
        return [f"Wrote {workspace.manifest_file} again."]
    return []


def repair_settings(workspace: Workspace, release: Release | None) -> list[str]:
    try:
        recall(workspace, release)
    except DamageError:
        workspace.remembered_file.unlink()
        return ["The settings are those of the last release again. Repeat any change that was made since."]
    return []

"""The config file."""

import tomllib
from pathlib import Path
from typing import Any

from ..pipelines.errors import SettingsError

FROM_ENVIRONMENT = "env:"
SCHEDULE_SECRET = "TIDEGRAPH_SECRET_"  # starts the variables in which a schedule keeps URLs with credentials
FILES = ("labels", "allow", "block", "lists", "associations")  # the remembered settings that name files
ID_FILTERS = ("among", "exclude")  # of a named list
SQLITE = "sqlite:///"
PATHS = ("workspace", "nodes", *FILES)


def read_config(path: str | Path) -> dict[str, Any]:
    """Its paths count from the file. `logs` is always there, as a list."""
    try:
        settings = {
            name.replace("-", "_"): value
            for name, value in tomllib.loads(Path(path).read_text("utf-8-sig")).items()
        }
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(
            f"Cannot read the config file {path}: {error}. `tidegraph init LOG` writes one to start from."
        ) from None
    logs = checked_logs(settings.pop("logs", []), settings.get("workspace"))
    folder = Path(path).parent
    settings |= {name: located(settings[name], folder) for name in PATHS if name in settings}
    for name in ("checks", "node_checks"):
        if ".py:" in str(settings.get(name)):
            settings[name] = located(settings[name], folder)
    if (places := settings.get("publish_to")) is not None:
        settings["publish_to"] = [
            located(each, folder) for each in (places if isinstance(places, list) else [places])
        ]
    return settings | {"logs": [located(log, folder) for log in logs]}


def checked_logs(logs: Any, workspace: Any) -> list[str]:
    logs = logs if isinstance(logs, list) else [logs]
    if not all(isinstance(path, str) for path in (*logs, workspace or "")):
        raise SettingsError('Write logs and workspace as text: logs = ["exports/"], workspace = "models".')
    return logs


def located(location: Any, folder: Path) -> Any:
    """A path, the files among the entries of a list of ids, or those of named lists, as counted from `folder`."""
    if isinstance(location, dict):
        return {
            name: own | {key: located(own[key], folder) for key in ID_FILTERS if key in own}
            if isinstance(own, dict)
            else own
            for name, own in location.items()
        }
    if isinstance(location, list | tuple):
        return [
            entry | {"file": located(entry["file"], folder)}
            if isinstance(entry, dict) and "file" in entry
            else entry
            for entry in location
        ]
    if not isinstance(location, str | Path) or not location:
        return location
    if str(location).startswith(SQLITE):
        return SQLITE + str(folder / str(location).removeprefix(SQLITE))
    if "://" in str(location) or str(location).startswith(FROM_ENVIRONMENT):
        return location
    return str(folder / Path(location).expanduser())

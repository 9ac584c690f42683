"""The options that commands share, and how they combine with the config file."""

import inspect
import json
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..pipelines.errors import SettingsError

if TYPE_CHECKING:
    from ..storage.workspace import Workspace

CONFIG = Path("tidegraph.toml")
# In a config file, these count from that file.
PATHS = ("workspace", "logs", "labels", "nodes", "allow", "block", "associations")

LOG_FLAGS = {
    "source": ("COLUMN", "Who acts: a column's name, or its position from 1."),
    "target": ("COLUMN", "What is acted on."),
    "time": ("COLUMN", "When."),
    "graph": ("KIND", "directed, undirected or bipartite."),
    "kind": ("COLUMN", "The kind of event, such as click or order."),
    "features": ("COLUMNS", "Numeric columns for the model, separated by commas."),
    "time_unit": ("UNIT", "What numeric times count: ns, us, ms, s, m, h, d, excel or steps."),
}
TASK_FLAGS = {
    "where": ("SQL", "Which rows count at all."),
    "goal": ("SQL", "Which of them to predict; the others stay as context."),
    "horizon": ("LENGTH", "How far ahead lists should hold: 7d, 12h or a number in the log's unit."),
    "device": ("DEVICE", "auto (the default), cpu or cuda."),
    "seed": ("NUMBER", "The random seed."),
}
RUN_FLAGS = {
    "model": ("NAME", "ranker (the default), tgn, jodie, dyrep, dysat or tgc."),
    "clusters": ("K", "How many clusters; by default chosen from the data."),
    "labels": ("FILE", "True classes of nodes, to score the clusters against."),
}
RAY_FLAGS = {"ray_address": ("HOST:PORT", "A Ray cluster to spread the work over.")}

Logs = Annotated[
    list[str] | None,
    typer.Argument(metavar="LOG", help="Files, folders, globs or URLs.", show_default=False),
]


@dataclass(frozen=True)
class Request:
    """What the config file and the shared options ask for."""

    workspace_path: str | None
    configured_logs: list[str]
    settings: dict[str, Any]
    json: bool

    @property
    def workspace(self) -> "Workspace":
        from ..storage.workspace import DEFAULT_WORKSPACE, Workspace

        return Workspace(self.workspace_path or DEFAULT_WORKSPACE)

    @property
    def ray_address(self) -> str | None:
        """For the commands that take no other setting."""
        if self.settings.get("ray_address") is None:
            return None
        from ..tasks.settings import Plan

        return Plan.parse({"ray_address": self.settings["ray_address"]}).run.ray_address

    def logs(self, given: list[str] | None) -> list[str]:
        return given or self.configured_logs

    def show(self, result: Any, text: str) -> None:
        print(json.dumps(result, default=str) if self.json else text)


def with_request(
    *flags: dict[str, tuple[str, str]], as_json: bool = True
) -> Callable[[Callable[..., None]], Any]:
    """Give a command the shared options and these `flags`, which reach it as its first argument, a `Request`."""
    named = {name: flag for group in flags for name, flag in group.items()}
    shared = [_option(name, list[str] if name == "features" else str, *flag) for name, flag in named.items()]
    if named.keys() - RAY_FLAGS.keys():
        shared.append(_option("set", list[str], "KEY=VALUE", "Any other setting. Repeatable."))
    shared.append(
        _option("workspace", str, "DIR", "The folder that holds everything.  [default: tidegraph-workspace]")
    )
    shared.append(
        _option("config", Path, "FILE", f"Settings in TOML; flags override them.  [default: {CONFIG}]")
    )
    if as_json:
        shared.append(_option("json", bool, None, "Print the result as one JSON object."))

    def decorate(command: Callable[..., None]) -> Any:
        @wraps(command)
        def wrapped(**arguments: Any) -> None:
            given = {option.name: arguments.pop(option.name) for option in shared}
            command(_request(given), **arguments)

        own = list(inspect.signature(command).parameters.values())[1:]
        wrapped.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        wrapped.__annotations__ = {option.name: option.annotation for option in (*own, *shared)}
        return wrapped

    return decorate


def assignments(texts: Iterable[str], flag: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise SettingsError(f"Cannot read {flag} {text}. Write {flag} KEY=VALUE.")
        pairs[name.strip().replace("-", "_")] = value
    return pairs


def value_of(text: str) -> Any:
    """Lists, tables and null are JSON. All else stays text, and the setting's own type converts it."""
    if text != "null" and not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise SettingsError(f'Cannot read the value {text}. Write a list as JSON: ["a", "b"].') from None


def _option(name: str, kind: Any, metavar: str | None, help: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=help, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _request(given: dict[str, Any]) -> Request:
    settings, as_json = _read_config(given.pop("config")), bool(given.pop("json", False))
    for name, text in assignments(given.pop("set", None) or (), "--set").items():
        table, dot, key = name.partition(".")
        known = settings.get(table)
        settings[table] = (
            (known if isinstance(known, dict) else {}) | {key: value_of(text)} if dot else value_of(text)
        )
    if given.get("features"):
        given["features"] = ",".join(given["features"])
    settings |= {name: value for name, value in given.items() if value is not None}
    logs, workspace = settings.pop("logs", []), settings.pop("workspace", None)
    logs = logs if isinstance(logs, list) else [logs]
    if not all(isinstance(path, str) for path in (*logs, workspace or "")):
        raise SettingsError('Write logs and workspace as text: logs = ["exports/"], workspace = "models".')
    return Request(workspace, logs, settings, as_json)


def _read_config(path: Path | None) -> dict[str, Any]:
    if path is None and not CONFIG.exists():
        return {}
    path = path or CONFIG
    try:
        settings = {
            name.replace("-", "_"): value
            for name, value in tomllib.loads(path.read_text("utf-8-sig")).items()
        }
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(
            f"Cannot read the config file {path}: {error}. `tidegraph init LOG` writes one to start from."
        ) from None
    for name in PATHS:
        if name == "logs" and isinstance(settings.get(name), list):
            settings[name] = [_beside(path, log) for log in settings[name]]
        elif name in settings:
            settings[name] = _beside(path, settings[name])
    return settings


def _beside(config: Path, location: Any) -> Any:
    if not isinstance(location, str) or "://" in location or location.startswith("env:"):
        return location
    return str(config.parent / Path(location).expanduser())

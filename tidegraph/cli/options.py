"""The options that commands share, and how they combine with the config file."""

import inspect
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..pipelines.errors import SettingsError, TidegraphError
from ..tasks.config import checked_logs, read_config

if TYPE_CHECKING:
    from ..storage.workspace import Workspace
    from ..tasks.settings import Machine

CONFIG = Path("tidegraph.toml")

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
    "where": ("SQL", "Which rows count at all. Several must all hold; '' clears it."),
    "goal": ("SQL", "Which of them to predict; the others stay as context."),
    "value": ("SQL", "What a row is worth, such as Quantity * UnitPrice, to forecast each source's."),
    "horizon": ("LENGTH", "How far ahead lists should hold: 7d, 12h or a number in the log's unit."),
    "device": ("DEVICE", "auto (the default), cpu or cuda."),
    "seed": ("NUMBER", "The random seed."),
}
RUN_FLAGS = {
    "model": ("NAME", "ranker (the default), tgn, jodie, dyrep, dysat or tgc."),
    "clusters": ("K", "How many clusters; by default chosen from the data."),
    "labels": ("FILE", "True classes of nodes, to score the clusters against."),
}
DEVICE_FLAGS = {"device": TASK_FLAGS["device"]}
RAY_FLAGS = {"ray_address": ("HOST:PORT", "A Ray cluster to spread the work over.")}

Logs = Annotated[
    list[str] | None,
    typer.Argument(metavar="LOG", help="Files, folders, globs, URLs or databases.", show_default=False),
]


@dataclass(frozen=True)
class Request:
    """What the config file and the shared options ask for."""

    workspace_path: str | None
    configured_logs: list[str]
    flagged_logs: list[str]  # by --set
    settings: dict[str, Any]  # the config file's, and over them the flags
    flags: dict[str, Any]
    config: Path | None
    json: bool

    @property
    def workspace(self) -> "Workspace":
        from ..storage.workspace import DEFAULT_WORKSPACE, Workspace

        return Workspace(self.workspace_path or DEFAULT_WORKSPACE)

    @property
    def machine(self) -> "Machine":
        """For the commands that take no other setting."""
        from ..tasks.settings import Machine

        return Machine.parse(self.settings)

    @property
    def flow_parameters(self) -> dict[str, Any]:
        """A flow reads the config file itself, to tell it from the flags."""
        config = self.config and str(self.config.absolute())
        return {"workspace": str(self.workspace.path), "settings": self.flags, "config": config}

    def logs(self, given: list[str] | None) -> list[str]:
        return given or self.configured_logs

    def named_logs(self, given: list[str] | None) -> list[str]:
        """Without the config file's, which a scheduled flow reads afresh."""
        return given or self.flagged_logs

    def show(self, result: Any, text: str) -> None:
        print(json.dumps(result, default=str) if self.json else text)


def with_request(
    *flags: dict[str, tuple[str, str]], as_json: bool = True, is_attempt: bool = False
) -> Callable[[Callable[..., None]], Any]:
    """Give a command the shared options and these `flags`, which reach it as its first argument, a `Request`."""
    named = {name: flag for group in flags for name, flag in group.items()}
    shared = [_option(name, list[str], *flag) for name, flag in named.items()]
    if named.keys() - RAY_FLAGS.keys() - DEVICE_FLAGS.keys():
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
            workspace, config = given["workspace"], given["config"] or CONFIG
            try:
                request = _request(given)
            except TidegraphError:
                if is_attempt:
                    _record_refusal(workspace, config)
                raise
            command(request, **arguments)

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
        keys = name.strip().replace("-", "_").split(".")
        if keys[0] == "lists":  # a list's name is the user's own
            keys[1:2] = name.strip().split(".")[1:2]
        pairs[".".join(keys)] = value
    return pairs


def value_of(text: str) -> Any:
    """Lists, tables and null are JSON. All else stays text, and the setting's own type converts it."""
    if text != "null" and not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        raise SettingsError(f'Cannot read the value {text}. Write a list as JSON: ["a", "b"].') from None


def _option(name: str, kind: Any, metavar: str | None, help: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=help, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _request(given: dict[str, Any]) -> Request:
    config, as_json = (
        given.pop("config") or (CONFIG if CONFIG.exists() else None),
        bool(given.pop("json", False)),
    )
    workspace, repeated = given.pop("workspace"), defaultdict(list)
    for text in given.pop("set", None) or ():
        [(name, value)] = assignments([text], "--set").items()
        repeated[name].append(value_of(value))
    flags: dict[str, Any] = {}
    for name, values in (repeated | {name: values for name, values in given.items() if values}).items():
        nested = _one_value(name, values)
        for key in reversed(name.split(".")):
            nested = {key: nested}
        flags = _merged(flags, nested)
    settings = _merged(read_config(config) if config else {}, flags)
    workspace = workspace or settings.get("workspace")
    logs = checked_logs(settings.get("logs", []), workspace)
    settings, own = (
        {name: each[name] for name in each.keys() - {"logs", "workspace"}} for each in (settings, flags)
    )
    return Request(workspace, logs, logs if "logs" in flags else [], settings, own, config, as_json)


def _merged(settings: Any, over: Any) -> Any:
    if not (isinstance(settings, dict) and isinstance(over, dict)):
        return over
    return settings | {name: _merged(settings.get(name), value) for name, value in over.items()}


def _one_value(name: str, values: list[Any]) -> Any:
    """A setting given twice. No rule may be dropped that way, and nothing else without a word."""
    values = [value for number, value in enumerate(values) if value not in values[:number]]
    if len(values) == 1:
        return values[0]
    if name == "features":
        return ",".join(map(str, values))
    if name == "publish_to" and all(values):
        return [entry for value in values for entry in (value if isinstance(value, list) else [value])]
    if name == "where" and all(values):
        return " AND ".join(f"({condition})" for condition in values)
    if name == "block" and all(values):
        return [
            entry for value in values for entry in (value if isinstance(value, list) else [{"file": value}])
        ]
    if name in ("where", "goal", "value", "allow", "block") or name.startswith("lists."):
        raise SettingsError(
            f"{name} is given twice, and the two could be joined in more than one way. Give it once."
        )
    print(f"{name} is given more than once, and the last counts.", file=sys.stderr)
    return values[-1]


def _record_refusal(path: str | None, config: Path) -> None:
    """Of the error in hand, so that `status` shows a night that a broken config file stopped."""
    from ..storage.attempts import recorded_attempt
    from ..storage.workspace import DEFAULT_WORKSPACE, Workspace

    with suppress(TidegraphError):
        path = path or read_config(config).get("workspace")
    if (workspace := Workspace(path or DEFAULT_WORKSPACE)).exists():
        with workspace.writing(), recorded_attempt(workspace):
            raise

"""How the config file and the flags combine with what the workspace remembers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..pipelines.models import DEFAULT_MODEL
from ..pipelines.training.settings import RULES
from ..storage.releases import Memory
from .config import FILES, located
from .settings import NOT_REMEMBERED, OWN_KEYS, digest_of

ORIGINS = CONFIG, FLAGS, DEPLOYMENT = "config", "flags", "deployment"
COLUMNS = {"graph", "kind", "features"}  # the store remembers these, but they are part of the task
# Another choice of these drops the remembered settings of the old one.
TABLE_OF = {"encoder": "encoder_settings", "cluster_model": "cluster_settings"}

Values = dict[str, Any]


@dataclass(frozen=True)
class Combined:
    values: Values
    memory: Memory  # its `settings` are still the old ones
    overruled: Values  # what was asked for in vain


def combine(
    memory: Memory, config: Mapping[str, Any] | None, flags: Mapping[str, Any], origin: str = FLAGS
) -> Combined:
    """A config file replaces what is remembered, and flags beat both.

    After a promotion by hand, each of the two gives no recipe, task or filter for as long as it stays the same.
    A deployment's flags have an `origin` of their own, so that a run by hand does not count as a change to them.
    """
    layers = {
        name: _absolute(layer) for name, layer in {CONFIG: config, origin: flags}.items() if layer is not None
    }
    given = {name: digest_given(layer) for name, layer in layers.items()}
    overruled = [
        name for name in memory.overruled if given.get(name, memory.given.get(name)) == memory.given.get(name)
    ]
    if CONFIG in layers and CONFIG not in overruled:
        overruled = []
    ignored: Values = {}
    for name in layers.keys() & set(overruled):
        ignored |= steering(layers[name])
        layers[name] = {key: value for key, value in layers[name].items() if key not in ignored}
    values = dict(memory.settings)
    if CONFIG in layers:
        values = steering(values) if CONFIG in overruled else {}
    values = _without_outdated(values, layers[origin])
    for layer in layers.values():
        values = _laid_over(values, layer)
    return Combined(
        values, Memory(settings=memory.settings, given=memory.given | given, overruled=overruled), ignored
    )


def digest_given(layer: Mapping[str, Any]) -> str:
    return digest_of(steering(_absolute(layer)))


def steering(values: Mapping[str, Any]) -> Values:
    """The recipe, the task and the filters."""
    others = (OWN_KEYS | NOT_REMEMBERED | {"logs", "workspace"}) - {"model", *COLUMNS}
    return {name: value for name, value in values.items() if name not in others}


def _absolute(layer: Mapping[str, Any]) -> Values:
    """Tomorrow's run may start in another folder."""
    return {name: located(value, Path.cwd()) if name in FILES else value for name, value in layer.items()}


def _without_outdated(remembered: Values, flags: Values) -> Values:
    outdated = {
        table
        for name, table in TABLE_OF.items()
        if flags.get(name, remembered.get(name)) != remembered.get(name)
    }
    if "model" in flags and (flags["model"] or DEFAULT_MODEL) != remembered.get("model", DEFAULT_MODEL):
        outdated |= steering(remembered).keys() - RULES
    return {name: value for name, value in remembered.items() if name not in outdated}


def _laid_over(values: Values, layer: Values) -> Values:
    """Null or empty text clears a setting, and a table's keys join those that it had."""
    values = dict(values)
    for name, value in layer.items():
        if name not in NOT_REMEMBERED and (value is None or (isinstance(value, str) and not value.strip())):
            values.pop(name, None)
        elif value and isinstance(value, dict) and isinstance(values.get(name), dict):
            values[name] = _laid_over(values[name], value)
        else:
            values[name] = value
    return values

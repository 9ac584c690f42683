"""Next-link recommendations and clusters from raw interaction logs."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .pipelines.clustering import cluster
    from .pipelines.errors import InputError, SettingsError, TidegraphError
    from .pipelines.evaluation.evaluate import evaluate
    from .pipelines.events import Events
    from .pipelines.ingest import read_events
    from .pipelines.recommending import Recommender, fit
    from .storage.loading import load

# Each name is imported on first use, so that `import tidegraph` loads nothing heavy.
_HOMES = {
    "Events": "pipelines.events",
    "InputError": "pipelines.errors",
    "Recommender": "pipelines.recommending",
    "SettingsError": "pipelines.errors",
    "TidegraphError": "pipelines.errors",
    "cluster": "pipelines.clustering",
    "evaluate": "pipelines.evaluation.evaluate",
    "fit": "pipelines.recommending",
    "load": "storage.loading",
    "read_events": "pipelines.ingest",
}
__all__ = [
    "Events",
    "InputError",
    "Recommender",
    "SettingsError",
    "TidegraphError",
    "cluster",
    "evaluate",
    "fit",
    "load",
    "read_events",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tidegraph' has no attribute {name!r}")
    globals()[name] = resolve_name(f"tidegraph.{_HOMES[name]}:{name}")
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

"""The champion over HTTP, in the forms of MLflow's scoring server."""

from .app import scoring_app
from .champion import Champion

__all__ = ["Champion", "scoring_app"]

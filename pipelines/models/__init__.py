"""The models. Each is one module, named here and imported when it is first asked for."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..settings import refuse_unknown

if TYPE_CHECKING:
    from ..training.model import Model
    from ..training.settings import ModelSettings

DEFAULT_MODEL = "ranker"
MODELS = {
    "ranker": "ranker:Ranker",
    "tgn": "tgn:TGN",
    "jodie": "jodie:JODIE",
    "dyrep": "dyrep:DyRep",
    "dysat": "dysat:DySAT",
    "tgc": "tgc:TGC",
}


def model_class(name: str) -> "type[Model]":
    refuse_unknown("model", [name], MODELS)
    return resolve_name(f"{__name__}.{MODELS[name]}")


def model_settings(name: str, values: Mapping[str, Any]) -> "ModelSettings":
    return model_class(name).settings_type.parse(values)

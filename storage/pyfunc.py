"""A package is a recommender and its clusters as an MLflow model, with no pickle in it."""

import re
import shutil
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib.metadata import requires, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import pyarrow as pa
import pyarrow.compute as pc

from ..pipelines.clustering import Clustering
from ..pipelines.errors import TidegraphError
from ..pipelines.graph.history import read_nodes
from ..pipelines.graph.vocabulary import SOURCE, TARGET
from ..pipelines.recommending import Recommender, load
from ..pipelines.training import choose_device
from ..pipelines.training.settings import ModelSettings
from .answering import Steps, answer_in_steps
from .requests import ID_COLUMNS, ID_LISTS, NO_IDS, Parameters, Question, questions

if TYPE_CHECKING:
    import pandas as pd
    from mlflow.models import ModelSignature

CONTENT, RECOMMENDER, CLUSTERING, SCORES = "content", "recommender", "clustering", "scores"
PARAMETER_TYPES = {"k": "long", "reasons": "boolean"}  # the others are text, or lists of it
# Versions up to 0.2.0 have a signature with these parameters, and MLflow fills in their k.
FIRST_PARAMETERS, FIRST_K = {"task", "k", "time", "horizon", "reasons", "side"}, 10
MODEL_CONFIG = {"device": "auto"}  # MLflow lets a user set only the keys that were saved


class Package:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.folder, self.device = folder, device
        self.content = folder / "data" / CONTENT
        self.saved_model, self.scores = self.content / RECOMMENDER, self.content / SCORES

    @cached_property
    def recommender(self) -> Recommender:
        return load(self.saved_model, self.device)

    @cached_property
    def clustering(self) -> Clustering | None:
        folder = self.content / CLUSTERING
        return Clustering.load(folder) if folder.exists() else None

    def loaded(self) -> "Package":
        """With all of it read now, because the folder may be deleted while the model lives."""
        _ = self.recommender, self.clustering
        return self

    def holds(self, node: str, side: str) -> bool:
        """`node` is the id as it is stored. A package too damaged to tell may hold it."""
        try:
            nodes = read_nodes(self.saved_model)
        except OSError, ValueError:
            return True
        wanted = TARGET if side == "target" else SOURCE
        return len(nodes.filter((pc.field("id") == node) & (pc.field("side") == wanted))) > 0

    def predict(self, model_input: "pd.DataFrame", params: Mapping[str, Any] | None = None) -> "pd.DataFrame":
        from mlflow.exceptions import MlflowException

        params = dict(params or {})
        if params.keys() == FIRST_PARAMETERS and params["k"] == FIRST_K:
            del params["k"]
        columns = model_input.astype(object).where(model_input.notna(), None).to_dict("list")
        try:
            parts = [part for part in self.answer(questions(columns, params)) if part is not None]
        except TidegraphError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        answer = pa.concat_tables(parts, promote_options="default")
        frame = answer.to_pandas(integer_object_nulls=True)
        for name in (name for name in answer.column_names if answer[name].null_count):
            frame[name] = frame[name].astype(object).where(frame[name].notna(), None)  # JSON has no NaN
        return frame

    def answer(self, asked: Iterable[Question], seconds: float | None = None) -> Steps:
        return answer_in_steps(self.recommender, self.clustering, asked, seconds)


def check_device(device: Any) -> None:
    """Refuses a name that is no device, and a device that this machine lacks."""
    choose_device(ModelSettings.parse({"device": device}).device)


def save_package(
    folder: Path, saved_model: Path, clustering: Path | None = None, scores: Path | None = None
) -> None:
    """From the folders that each part was saved to."""
    from mlflow.pyfunc import save_model

    shutil.rmtree(folder, ignore_errors=True)
    # MLflow asks for an input example, which it would load the model once more to try.
    with (
        TemporaryDirectory(dir=folder.parent) as scratch,
        catch_warnings(action="ignore", category=UserWarning),
    ):
        content = Path(scratch, CONTENT)
        for name, part in {RECOMMENDER: saved_model, CLUSTERING: clustering, SCORES: scores}.items():
            if part and part.exists():
                shutil.copytree(part, content / name)
        save_model(
            folder,
            loader_module=__name__,
            data_path=str(content),
            signature=_signature(),
            pip_requirements=_pins(),
            model_config=MODEL_CONFIG,
            uv_project_path=scratch,  # no project is there; MLflow would copy the working folder's
        )


def _signature() -> "ModelSignature":
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    columns = [ColSpec("string", name, required=False) for name in ID_COLUMNS]
    columns += [ColSpec(AnyType(), name, required=False) for name in Parameters.model_fields]
    params = [
        ParamSpec(name, "string", NO_IDS, (-1,))
        if name in ID_LISTS
        else ParamSpec(name, PARAMETER_TYPES.get(name, "string"), None)
        for name in ("task", *Parameters.model_fields)
    ]
    return ModelSignature(inputs=Schema([*columns]), params=ParamSchema(params))


def _pins() -> list[str]:
    needed = [re.split(r"[^\w.-]", line)[0] for line in requires("tidegraph") or () if ";" not in line]
    # A local label, as in torch's +cpu, names a build that no index offers.
    return [f"{name}=={version(name).partition('+')[0]}" for name in ("tidegraph", *needed)]


def _load_pyfunc(path: str, model_config: Mapping[str, Any] = MODEL_CONFIG) -> Package:
    """MLflow calls this by name."""
    check_device(model_config["device"])
    return Package(Path(path).parents[1], model_config["device"]).loaded()

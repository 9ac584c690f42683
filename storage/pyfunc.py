"""A package is a recommender and its clusters as an MLflow model, with no pickle in it."""

import re
import shutil
from collections.abc import Mapping
from functools import cached_property
from importlib.metadata import requires, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import pyarrow as pa
import pyarrow.compute as pc

from ..pipelines.clustering import Clustering
from ..pipelines.errors import InputError, TidegraphError
from ..pipelines.graph.history import read_nodes
from ..pipelines.graph.vocabulary import SOURCE, TARGET
from ..pipelines.ids import as_ids
from ..pipelines.recommending import Recommender, load
from ..pipelines.settings import refuse_unknown
from ..pipelines.training import choose_device
from ..pipelines.training.settings import ModelSettings

if TYPE_CHECKING:
    import pandas as pd

CONTENT, RECOMMENDER, CLUSTERING, SCORES = "content", "recommender", "clustering", "scores"
TASKS = ("recommend", "score", "embed", "cluster")
INPUTS = ("source", "target", "node")
# Empty text stands for the default, since MLflow's parameters cannot be null.
PARAMETERS = {"task": "", "k": 10, "time": "", "horizon": "", "reasons": False, "side": ""}
PARAMETER_TYPES = {str: "string", int: "long", bool: "boolean"}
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
        except (OSError, ValueError):
            return True
        wanted = TARGET if side == "target" else SOURCE
        return len(nodes.filter((pc.field("id") == node) & (pc.field("side") == wanted))) > 0

    def predict(self, model_input: "pd.DataFrame", params: Mapping[str, Any] | None = None) -> "pd.DataFrame":
        from mlflow.exceptions import MlflowException

        given: dict[str, Any] = {
            name: None if value == "" else value for name, value in (PARAMETERS | dict(params or {})).items()
        }
        try:
            answer = self._answer(model_input, **given)
        except TidegraphError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        if any(
            column.null_count for column in answer.columns
        ):  # pandas would make them NaN, which JSON lacks
            return answer.to_pandas(integer_object_nulls=True).replace({float("nan"): None})
        return answer.to_pandas()

    def _answer(
        self,
        rows: "pd.DataFrame",
        task: str | None,
        k: int,
        time: Any,
        horizon: Any,
        reasons: bool,
        side: Any,
    ) -> pa.Table:
        task = task or ("score" if "target" in rows else "recommend")
        refuse_unknown("task", [task], TASKS)
        if task == "recommend":
            return self.recommender.recommend(_ids(rows, "source"), k, time, horizon, reasons=reasons)
        if task == "score":
            pairs = {end: _ids(rows, end) for end in ("source", "target")}
            scores = self.recommender.score(pairs["source"], pairs["target"], time)
            return pa.table(
                {end: pa.array(ids, pa.string()) for end, ids in pairs.items()}
                | {"score": scores}
                | {f"{end}_known": self.recommender.knows(ids, end) for end, ids in pairs.items()}
            )
        nodes = _ids(rows, "source" if "source" in rows and "node" not in rows else "node")
        if task == "embed":
            return self.recommender.embed(nodes, time)
        if self.clustering is None:
            raise InputError("This version has no clusters. Publish one from a run with clustering=true.")
        return self.clustering.lookup(nodes, side)


def _ids(rows: "pd.DataFrame", column: str) -> list[str]:
    if column not in rows or rows[column].isna().any():
        raise InputError(f"This task needs an id in the column {column!r} of every row.")
    return as_ids(rows[column].tolist())


def check_device(device: Any) -> None:
    """Refuses a name that is no device, and a device that this machine lacks."""
    choose_device(ModelSettings.parse({"device": device}).device)


def save_package(
    folder: Path, saved_model: Path, clustering: Path | None = None, scores: Path | None = None
) -> None:
    """From the folders that each part was saved to."""
    from mlflow.models import ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    signature = ModelSignature(
        inputs=Schema([ColSpec("string", name, required=False) for name in INPUTS]),
        params=ParamSchema(
            [ParamSpec(name, PARAMETER_TYPES[type(value)], value) for name, value in PARAMETERS.items()]
        ),
    )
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
            signature=signature,
            pip_requirements=_pins(),
            model_config=MODEL_CONFIG,
            uv_project_path=scratch,  # no project is there; MLflow would copy the working folder's
        )


def _pins() -> list[str]:
    needed = [re.split(r"[^\w.-]", line)[0] for line in requires("tidegraph") or () if ";" not in line]
    # A local label, as in torch's +cpu, names a build that no index offers.
    return [f"{name}=={version(name).partition('+')[0]}" for name in ("tidegraph", *needed)]


def _load_pyfunc(path: str, model_config: Mapping[str, Any] = MODEL_CONFIG) -> Package:
    """MLflow calls this by name."""
    check_device(model_config["device"])
    return Package(Path(path).parents[1], model_config["device"]).loaded()

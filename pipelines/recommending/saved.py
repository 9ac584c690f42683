"""A model on disk: JSON, safetensors and Parquet, with a format version and no pickle."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ..errors import InputError, TidegraphError
from ..graph import History, Schema
from ..graph.history import LOG
from ..models import model_class
from ..training import Epoch, Training, choose_device
from ..training.model import Model
from ..training.settings import ModelSettings, files_of
from .eligibility import Eligibility
from .recommender import Recommender

FORMAT = 5
MANIFEST, WEIGHTS, STATE = "model.json", "weights.safetensors", "state.safetensors"


def save(recommender: Recommender, folder: Path) -> None:
    """Write beside the folder, then swap, so that a failure leaves an earlier model whole."""
    model, folder = recommender.model, folder.resolve()
    manifest = {
        "format": FORMAT,
        "model": recommender.name,
        "settings": _without_ids(model.settings),
        "schema": model.schema.model_dump(mode="json"),
        "features": model.feature_names,
        "eligibility": recommender.eligibility.model_dump(mode="json"),
        "training": asdict(recommender.training),
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        fresh = Path(scratch, "new")
        fresh.mkdir()
        (fresh / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")
        for name, tensors in ((WEIGHTS, model.state_dict()), (STATE, model.export_state())):
            save_file({key: value.contiguous() for key, value in tensors.items()}, fresh / name)
        model.history.save(fresh)
        if folder.exists():
            if not folder.is_dir() or not _holds_only_files_like(folder, fresh):
                raise InputError(
                    f"{folder} holds something other than a saved model. Save to a folder of its own."
                )
            shutil.move(folder, Path(scratch, "old"))
        fresh.rename(folder)


def _holds_only_files_like(folder: Path, model: Path) -> bool:
    """An earlier model's log may have had more files."""
    names = (path.relative_to(folder) for path in folder.rglob("*"))
    return all((model / name).exists() or name.match(f"{LOG}/{'[0-9]' * 5}.parquet") for name in names)


def _without_ids(settings: ModelSettings) -> dict[str, Any]:
    """`eligibility` has the ids. The settings only say which files those came from."""
    exclude: dict[str, Any] = {
        name: True for name in ("allow", "block") if not files_of(getattr(settings, name))
    }
    exclude["lists"] = {
        name: {key for key, ids in own.id_lists().items() if not files_of(ids)}
        for name, own in settings.lists.items()
    }
    return settings.model_dump(mode="json", exclude=exclude)


def packed(recommender: Recommender) -> dict[str, bytes]:
    with TemporaryDirectory(prefix="tidegraph-") as scratch:
        save(recommender, folder := Path(scratch, "model"))
        return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.*")}


def unpacked(files: dict[str, bytes], device: str) -> Recommender:
    with TemporaryDirectory(prefix="tidegraph-") as folder:
        Path(folder, LOG).mkdir()
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return load(folder, device)


@dataclass(frozen=True)
class Description:
    """All of a saved model but its arrays."""

    name: str
    settings: ModelSettings
    schema: Schema
    eligibility: Eligibility
    training: Training
    feature_names: list[str] | None

    @property
    def horizon(self) -> int:
        return self.settings.horizon_ticks(self.schema)


def load(folder: str | PathLike[str], device: str = "auto") -> Recommender:
    """Open a saved model on any device, wherever it was trained."""
    choose_device(device)
    saved = describe(folder := Path(folder))
    model = load_weights(folder, saved, device)
    with reading(folder):
        model.attach(History.load(folder, saved.schema))
        model.import_state(load_file(folder / STATE))
    return Recommender(saved.name, model, saved.eligibility, saved.training)


def describe(folder: Path) -> Description:
    with reading(folder):
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {manifest['format']}, and this release reads {FORMAT}. Upgrade tidegraph."
            )
        training, settings = manifest["training"], manifest["settings"]
        settings_type = model_class(manifest["model"]).settings_type
        settings = settings_type.from_format_3(settings) if manifest["format"] <= 3 else settings
        curves = {name: [Epoch(**epoch) for epoch in training.get(name, ())] for name in ("epochs", "refit")}
        return Description(
            manifest["model"],
            settings_type.parse(settings),
            Schema.model_validate(manifest["schema"]),
            Eligibility.model_validate(manifest["eligibility"]),
            Training(**training | curves),
            manifest.get("features"),
        )


def load_weights(folder: Path, saved: Description, device: str) -> Model:
    """The model has no history yet."""
    chosen = choose_device(device)
    with reading(folder), torch.random.fork_rng([]):
        model = model_class(saved.name)(saved.settings, saved.schema)
        model.load_saved(load_file(folder / WEIGHTS), saved.feature_names)
    return model.to(chosen).eval()


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except TidegraphError:
        raise
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(
            f"{folder} is not a whole saved model ({error}). Give a folder written by save."
        ) from error

"""A model on disk: JSON, safetensors and Parquet, with a format version and no pickle."""

import json
import shutil
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ..errors import InputError, TidegraphError
from ..graph import History, Schema
from ..models import model_class, model_settings
from ..training import Epoch, Training, choose_device
from .eligibility import Eligibility
from .recommender import Recommender

FORMAT = 1
MANIFEST, WEIGHTS, STATE = "model.json", "weights.safetensors", "state.safetensors"


def save(recommender: Recommender, folder: Path) -> None:
    """Write beside the folder, then swap, so that a failure leaves an earlier model whole."""
    model, folder = recommender.model, folder.resolve()
    manifest = {
        "format": FORMAT,
        "model": recommender.name,
        # The lists are kept once, as ids, under `eligibility`.
        "settings": model.settings.model_dump(mode="json", exclude={"allow", "block"}),
        "schema": model.schema.model_dump(mode="json"),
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
            if not folder.is_dir() or any(not (fresh / file.name).exists() for file in folder.iterdir()):
                raise InputError(
                    f"{folder} holds something other than a saved model. Save to a folder of its own."
                )
            shutil.move(folder, Path(scratch, "old"))
        fresh.rename(folder)


def load(folder: str | PathLike[str], device: str = "auto") -> Recommender:
    """Open a saved model on any device, wherever it was trained."""
    try:
        return _load(Path(folder), choose_device(device))
    except TidegraphError:
        raise
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(
            f"{folder} is not a whole saved model ({error}). Give a folder written by save."
        ) from error


def _load(folder: Path, device: torch.device) -> Recommender:
    manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{folder} has format {manifest['format']}, and this release reads {FORMAT}. Upgrade tidegraph."
        )
    name, schema = manifest["model"], Schema.model_validate(manifest["schema"])
    with torch.random.fork_rng([]):
        model = model_class(name)(model_settings(name, manifest["settings"]), schema)
    model.load_state_dict(load_file(folder / WEIGHTS))
    model.to(device).eval().attach(History.load(folder, schema.bipartite))
    model.import_state(load_file(folder / STATE))
    training = manifest["training"] | {"epochs": [Epoch(**epoch) for epoch in manifest["training"]["epochs"]]}
    return Recommender(name, model, Eligibility.model_validate(manifest["eligibility"]), Training(**training))

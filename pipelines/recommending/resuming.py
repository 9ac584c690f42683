"""Node memories from the history's cache, so that a night runs only the latest events through the networks."""

import hashlib
from contextlib import suppress

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..graph.arrays import bytes_of
from ..models.memory import MemoryModel
from ..signals import cursor
from ..training.model import Model

FILE, DIGEST = "memories.safetensors", "digest"


def resume_state(model: Model) -> None:
    """Bring the state to a little before the end of training: from the cache, or else by a replay that fills it."""
    history, has_memories = model.history, any(isinstance(part, MemoryModel) for part in model.modules())
    position = int(cursor.SAVED_AT * history.log.position(model.schema.trained_until))
    if not history.cache or not has_memories or position < cursor.FEWEST_SAVED:
        return
    file, state = history.cache / FILE, {}
    with suppress(OSError, SafetensorError):
        state = load_file(file)
    if not torch.equal(state.pop(DIGEST, torch.empty(0, dtype=torch.uint8)), _digest(model, position, state)):
        model.attach(history.with_log(history.log[:position]))
        state = {name: rows.cpu().contiguous() for name, rows in model.export_state().items()}
        model.attach(history)
        with suppress(OSError, SafetensorError):  # a full disk costs only time
            file.parent.mkdir(exist_ok=True)
            file.unlink(missing_ok=True)
            save_file(state | {DIGEST: _digest(model, position, state)}, file)
    model.import_state(state)
    model.bookmark(position)


def _digest(model: Model, position: int, state: dict[str, Tensor]) -> Tensor:
    """Of the state and of all that it follows from."""
    log = model.history.log[:position]
    digest = hashlib.sha256(repr((type(model), model.settings.recipe(), model.schema)).encode())
    tensors = (value for named in (model.state_dict(), state) for _, value in sorted(named.items()))
    features = model.history.node_features[: log.ends.max() + 1]
    for array in (*vars(log).values(), features, *(tensor.cpu().numpy() for tensor in tensors)):
        digest.update(bytes_of(array))
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)

"""Train any model by its objective, stop early on validation events, and keep the best weights."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress

from ..errors import SettingsError
from ..graph import Dataset
from .abilities import SharesTraining
from .checkpoint import Checkpoint, Weights
from .device import choose_device
from .heads import fit_heads
from .model import Model, Objective
from .settings import ModelSettings
from .workers import ALONE, Workers

LARGE_BLOCK = 16 * 2**20
HEADS_EPOCH = 2**31  # for their seed
WARM_UP = 0.05  # the share of all steps over which an annealed learning rate rises


@dataclass(frozen=True)
class Epoch:
    epoch: int  # from 1
    loss: float
    validation: float | None
    seconds: float  # of training alone


@dataclass(frozen=True)
class Training:
    measure: str  # what `Epoch.validation` is
    device: str
    epochs: list[Epoch]
    best_epoch: int
    refit: list[Epoch] = field(default_factory=list)  # on all events, where `epochs` had some held out
    choices: dict[str, str] = field(default_factory=dict)  # the objective's


def train(
    model_type: type[Model],
    settings: ModelSettings,
    dataset: Dataset,
    *,
    validated: Training | None = None,
    start_from: Weights | None = None,
    checkpoint: Path | None = None,
    progress: bool = False,
    workers: Workers = ALONE,
    heads: bool = True,
) -> tuple[Model, Training]:
    """The model is never shown the test events. `start_from` gives it weights to begin with, where they fit.

    After a `validated` training, this one lasts as many epochs as did best there, and follows its choices.
    Without `heads` it gets its own weights alone. Among several workers, only the first one's model is whole.
    """
    device, history = choose_device(settings.device), dataset.history
    if dataset.validation_stop < len(history):
        history = history.with_log(history.log[: dataset.validation_stop])
    with _seeded(settings.seed, 0, device) as rng:
        own = settings.model_copy(
            update={"epochs": validated.best_epoch, **validated.choices} if validated else {}
        )
        model = model_type(own, dataset.schema).to(device)
        model.attach(history)
        model.take_prepared(dataset.extras)
        if workers.size > 1 and isinstance(model, SharesTraining):
            objective = model.shared_objective(dataset.train_stop, rng, workers)
        else:
            objective = model.objective(dataset.train_stop, rng)
    if start_from:
        model.start_from(start_from)
    epochs = run_epochs(objective, workers, checkpoint if workers.is_first else None, progress)
    if workers.is_first:
        with _seeded(settings.seed, HEADS_EPOCH, device) as rng:
            if heads:
                model.heads = fit_heads(
                    *model.held_out(dataset, _best(epochs).epoch, rng), dataset.train_stop, rng
                )
            objective.finish()
    model.settings = settings
    if validated:
        return model, replace(
            validated, device=str(device), refit=epochs, choices=validated.choices | objective.choices
        )
    return model, Training(
        objective.measure, str(device), epochs, _best(epochs).epoch, choices=objective.choices
    )


def run_epochs(
    objective: Objective, workers: Workers = ALONE, checkpoint: Path | None = None, progress: bool = False
) -> list[Epoch]:
    with Progress(console=Console(stderr=True), disable=not progress, redirect_stdout=False) as bar:
        return _run_epochs(objective, workers, checkpoint, bar)


def _run_epochs(
    objective: Objective, workers: Workers, checkpoint_path: Path | None, bar: Progress
) -> list[Epoch]:
    model, settings = objective.model, objective.model.settings
    optimiser = objective.optimiser()
    # Once it has freed a block this large, glibc keeps each step's tensors instead of faulting them in again.
    np.empty(LARGE_BLOCK, np.uint8)
    checkpoint = Checkpoint(checkpoint_path, model, optimiser) if checkpoint_path else None
    finished, best_weights = checkpoint.restore() if checkpoint and checkpoint.path.exists() else ([], {})
    if workers.size > 1:  # all go on from what the first worker found
        weights, moments, finished, best_weights = workers.broadcast(
            (model.state_dict(), optimiser.state_dict(), finished, best_weights)
        )
        model.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    epochs = [Epoch(**record) for record in finished]
    task = bar.add_task(
        "Training", total=settings.epochs * objective.steps, completed=len(epochs) * objective.steps
    )
    while len(epochs) < settings.epochs and (
        not epochs or len(epochs) - _best(epochs).epoch < settings.patience
    ):
        latest = _run_epoch(objective, workers, optimiser, len(epochs) + 1, lambda: bar.advance(task))
        epochs.append(latest)
        if _best(epochs) is latest:
            best_weights.clear()  # first, because a table of weights by node is large
            best_weights = {name: value.clone() for name, value in model.state_dict().items()}
        if checkpoint:
            checkpoint.save([asdict(epoch) for epoch in epochs], best_weights)
        score = "" if latest.validation is None else f", validation {latest.validation:.4f}"
        bar.update(task, description=f"Epoch {latest.epoch}: loss {latest.loss:.4f}{score}")
    bar.update(task, total=1, completed=1)
    model.load_state_dict(best_weights)
    model.eval().reset()
    return epochs


def _run_epoch(
    objective: Objective,
    workers: Workers,
    optimiser: torch.optim.Optimizer,
    number: int,
    on_step: Callable[[], None],
) -> Epoch:
    model, settings = objective.model, objective.model.settings
    started, parameters = time.perf_counter(), list(model.parameters())
    losses: list[torch.Tensor] = []
    model.train().reset()
    with _seeded(settings.seed, number, model.device) as rng:
        for loss in objective.losses(rng):
            if objective.anneals:
                done = (number - 1 + min((len(losses) + 0.5) / objective.steps, 1)) / settings.epochs
                for group in optimiser.param_groups:
                    group["lr"] = (
                        group.get("boost", 1) * settings.learning_rate * min(done / WARM_UP, 1 - done)
                    )
            loss.backward()
            workers.average_gradients(parameters)
            optimiser.step()
            for parameter in parameters:  # zero_grad's bookkeeping would be 3% of a small step
                parameter.grad = None
            losses.append(loss.detach())
            on_step()
    mean_loss = workers.mean(torch.stack(losses).mean().item() if losses else 0.0)
    if not math.isfinite(mean_loss):
        raise SettingsError(
            f"Training diverged in epoch {number}. Lower learning_rate={settings.learning_rate}."
        )
    seconds = time.perf_counter() - started
    model.eval().reset()
    if objective.train_stop == len(model.history):
        return Epoch(number, mean_loss, None, seconds)
    with torch.no_grad():
        # The same seed in every epoch gives each the same negatives.
        return Epoch(number, mean_loss, objective.validate(np.random.default_rng(settings.seed)), seconds)


def _best(epochs: list[Epoch]) -> Epoch:
    """The first with the highest validation score or, without validation, the last."""
    return max(epochs, key=lambda epoch: epoch.epoch if epoch.validation is None else epoch.validation)


@contextmanager
def _seeded(seed: int, epoch: int, device: torch.device) -> Iterator[np.random.Generator]:
    """Each epoch has a seed of its own, so a resumed run equals an unbroken one. The caller's generators are kept."""
    rng = np.random.default_rng([seed, epoch])
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(int(rng.integers(2**63)))
        yield rng

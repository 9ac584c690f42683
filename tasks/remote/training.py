"""Data-parallel training with Ray Train. Every worker runs the one training loop, on its own share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError, get_context
from ray.train.torch import TorchConfig, TorchTrainer

from ...pipelines.errors import TidegraphError
from ...pipelines.graph import Dataset
from ...pipelines.recommending import Recommender, fit_prepared
from ...pipelines.recommending.saved import describe, load_weights
from ...pipelines.training.settings import ModelSettings
from ...pipelines.training.workers import Workers
from ...storage.errors import OperationError
from ..settings import self_contained
from .cluster import RETRIES, RayNodes, failures, gist

MOST_WORKERS = 16  # each reads the whole history and takes every step, so more would share too little


@dataclass(frozen=True)
class Fit:
    """Its paths are on shared storage."""

    name: str
    settings: ModelSettings
    dataset: Path
    options: dict[str, Any]  # of `train`
    folder: Path  # receives the fitted model


class _Trainer(TorchTrainer):
    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray's handler outlasts the training, and turns Ctrl-C into exit code 0. Disconnecting ends the workers."""

    def _create_default_callbacks(self) -> list[Any]:
        """That cleaner would stay for ever on a cluster without a dashboard. Disconnecting does its work too."""
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [each for each in callbacks if type(each).__name__ != "PlacementGroupCleanerCallback"]


def fit_together(
    dataset: Dataset,
    name: str,
    settings: ModelSettings,
    shared: Path,
    options: dict[str, Any],
    say: Callable[[str], None],
) -> Recommender:
    """As `fit_prepared`. All workers must see the folder `shared`."""
    with TemporaryDirectory(dir=shared) as folder:
        fit = Fit(name, self_contained(settings), Path(folder, "dataset"), options, Path(folder, "model"))
        dataset.save(fit.dataset)
        _fit_despite_losses(fit, say)
        saved = describe(fit.folder)
        model = load_weights(fit.folder, saved, settings.device)
    model.settings = settings
    model.attach(dataset.history)
    return Recommender(name, model, saved.eligibility, saved.training)


def _fit_despite_losses(fit: Fit, say: Callable[[str], None]) -> None:
    """After a loss, the nodes still alive go on from the checkpoint. Ray's own retry would wait for a lost node."""
    for retries_left in range(RETRIES, -1, -1):
        ray_nodes = RayNodes.alive(fit.settings.device)
        try:
            with failures("training"):
                _attempt(fit, ray_nodes, say)
            return
        except TrainingFailedError as error:
            causes = list(getattr(error, "worker_failures", {}).values())
            if refusals := [cause for cause in causes if isinstance(cause, TidegraphError)]:
                raise refusals[0] from None
            reason = gist(causes[0] if causes else getattr(error, "controller_failure", error))
            if not retries_left:
                raise OperationError(
                    f"Training on Ray failed {RETRIES + 1} times, last with {reason}"
                ) from error
            say(f"A worker failed, so training goes on from its last finished epoch. {reason}")
            with suppress(OperationError):
                ray_nodes.ask(lambda: None)  # a lost node counts as alive until Ray gives up on it


def _attempt(fit: Fit, ray_nodes: RayNodes, say: Callable[[str], None]) -> None:
    count = min(len(ray_nodes.nodes), MOST_WORKERS)
    say(f"Ray workers: {count}.")
    fit = replace(fit, settings=fit.settings.model_copy(update={"device": ray_nodes.device}))
    _Trainer(
        _work,
        train_loop_config={"fit": fit, "threads": ray_nodes.cpus},
        torch_config=TorchConfig(backend="gloo"),
        scaling_config=ScalingConfig(
            num_workers=count,
            use_gpu=bool(ray_nodes.gpus),
            resources_per_worker={"CPU": ray_nodes.cpus},
            placement_strategy="SPREAD",
        ),
        run_config=RunConfig(
            name=f"ray-{uuid4().hex}",
            storage_path=str(fit.folder.parent),
            failure_config=FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
        ),
    ).fit()


def _work(config: dict[str, Any]) -> None:
    torch.set_num_threads(config["threads"])
    fit, workers = config["fit"], Workers(get_context().get_world_rank(), get_context().get_world_size())
    recommender = fit_prepared(
        Dataset.load(fit.dataset), fit.name, fit.settings, workers=workers, **fit.options
    )
    if workers.is_first:
        recommender.save(fit.folder)

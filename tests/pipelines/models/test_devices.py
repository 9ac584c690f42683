"""What every model promises on a GPU. `python -m benchmarks.gpu` runs this file, so it needs no DuckDB and no fixture.

Without a GPU, torch's meta device stands in: it has no values, so no step that reads one on the host can pass.
"""

import json
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib import import_module
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.generated import generated_dataset
from tidegraph.pipelines.models import MODELS, model_class
from tidegraph.pipelines.models.attention import AttentionEncoder
from tidegraph.pipelines.recommending import Eligibility, Recommender, load
from tidegraph.pipelines.training import loop, train
from tidegraph.pipelines.training.transfer import Mirror

VARIANTS = {name: (name, {}) for name in MODELS} | {
    "tgn-batch": (
        "tgn",
        {"neighbours_at": "batch", "updater": "lstm", "aggregator": "mean", "train_events": 300},
    ),
    "jodie-t-batch": ("jodie", {"t_batch": True, "train_events": 300}),
    "dyrep-capped": ("dyrep", {"train_events": 300}),
}
# The encoder's steps are watched by themselves, since the ranker reads its scores before its own first step.
VARIANTS |= {"ranker-attention": ("ranker", {"encoder": "attention"}), "attention": ("attention", {})}
WATCHED_STEPS = 2

every_variant = pytest.mark.parametrize("variant", sorted(set(VARIANTS) - {"attention"}))
every_objective = pytest.mark.parametrize("variant", sorted(set(VARIANTS) - {"ranker-attention"}))
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@cache
def dataset():
    return generated_dataset(900, features=2)


def type_of(variant):
    name = VARIANTS[variant][0]
    return AttentionEncoder if name == "attention" else model_class(name)


def fit(variant, device, model_type=None):
    name, own = VARIANTS[variant]
    settings = type_of(variant).settings_type.parse({"epochs": 1, "batch_size": 50, "device": device} | own)
    model, training = train(model_type or type_of(variant), settings, dataset())
    return Recommender(name, model, Eligibility.read(settings), training)


def later_scores(model):
    later = dataset().history.log[dataset().validation_stop :]
    model.history.append(later)
    return model.score(later.source, np.column_stack([later.target, later.target[::-1]]), later.time)


class NoWaiting(TorchDispatchMode):
    """Refuses what would make the host wait for a GPU, even where the meta device could do it."""

    SIZED_BY_VALUES = ("_local_scalar_dense", "nonzero", "unique", "coalesce", "masked_select", "bincount")

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if any(tensor.is_meta for tensor in tensors):
            assert not any(part in name for part in self.SIZED_BY_VALUES), f"{name} waits for its result"
            assert name != "lift_fresh", "a tensor made from the host's values waits for its copy"
            assert all(tensor.is_meta or not tensor.dim() for tensor in tensors), f"{name} waits for a copy"
            if name in ("index", "index_put_", "index_put"):
                assert all(each is None or each.dtype != torch.bool for each in args[1]), "a mask waits"
        if name == "_to_copy" and kwargs.get("device", args[0].device) != args[0].device:
            assert args[0].is_cpu and kwargs.get("non_blocking"), "a blocking copy waits"
        return operation(*args, **kwargs)


@contextmanager
def cuda_refusing_to_wait():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def watch_steps(variant, device, guard):
    """Run the real training loop, with a few whole steps under the guard. The first step sets things up."""

    class Watched(type_of(variant)):
        def objective(self, *arguments):
            objective = super().objective(*arguments)
            losses = objective.losses

            def watched(rng):
                steps = losses(rng)
                yield next(steps)
                with guard:
                    for _ in range(WATCHED_STEPS):
                        (loss,) = islice(steps, 1)
                        yield loss
                raise InterruptedError(loss.device.type)

            objective.losses = watched
            return objective

    with pytest.raises(InterruptedError) as stopped:
        fit(variant, device, Watched)
    return str(stopped.value)


@every_objective
def test_no_training_step_waits_for_the_device(variant, monkeypatch):
    monkeypatch.setattr(loop, "choose_device", lambda _: torch.device("meta"))
    monkeypatch.setattr(import_module("torch.optim.adam"), "_device_dtype_check_for_fused", lambda _: None)
    assert watch_steps(variant, "auto", NoWaiting()) == "meta"


@pytest.mark.parametrize(
    "wait",
    [
        lambda values: values.sum().item(),
        lambda values: values.cpu(),
        lambda values: values[values > 0],
        lambda values: values[torch.arange(2)],
        lambda values: torch.as_tensor(np.ones(3), device=values.device),
        lambda values: torch.ones(3).to(values.device),
    ],
)
def test_the_guard_notices_a_wait(wait):
    with pytest.raises(AssertionError, match="waits"), NoWaiting():
        wait(torch.ones(3, device="meta"))


def test_a_mirror_sends_only_the_new_rows_of_a_growing_table():
    mirror, table, cpu = Mirror(), np.arange(40, dtype=np.float32).reshape(20, 2), torch.device("cpu")
    for rows in (8, 9, 10, 19):
        np.testing.assert_array_equal(mirror._follow(table[:rows], cpu), table[:rows])
    assert mirror._follow(table[:19] * 0, cpu).any()


def test_a_model_whose_settings_name_a_gpu_loads_on_a_cpu(tmp_path):
    fitted = fit("dyrep", "cpu")
    fitted.save(tmp_path / "model")
    manifest = json.loads((tmp_path / "model/model.json").read_text())
    manifest["settings"]["device"] = manifest["training"]["device"] = "cuda:7"
    (tmp_path / "model/model.json").write_text(json.dumps(manifest))
    np.testing.assert_allclose(
        later_scores(load(tmp_path / "model", "cpu").model), later_scores(fitted.model)
    )


@needs_cuda
@every_objective
def test_no_training_step_waits_for_cuda(variant):
    assert watch_steps(variant, "cuda", cuda_refusing_to_wait()) == "cuda"


@needs_cuda
@every_variant
def test_a_model_trained_on_cuda_gives_the_same_scores_on_either_device(variant, tmp_path):
    fitted = fit(variant, "cuda")
    fitted.save(tmp_path / "model")
    on_cpu, on_cuda = (load(tmp_path / "model", device).model for device in ("cpu", "cuda"))
    rebuilt = deepcopy(on_cpu)
    rebuilt.reset()
    expected = later_scores(fitted.model)
    for model in (on_cpu, on_cuda, rebuilt):
        np.testing.assert_allclose(later_scores(model), expected, rtol=1e-2, atol=1e-2)


@needs_cuda
@every_variant
def test_training_on_cuda_follows_training_on_the_cpu(variant):
    """Both start from the same weights and draw the same negatives; only dropout differs."""
    on_cpu, on_cuda = (fit(variant, device).training.epochs[0] for device in ("cpu", "cuda"))
    assert on_cuda.loss == pytest.approx(on_cpu.loss, rel=0.1)
    assert on_cuda.validation == pytest.approx(on_cpu.validation, abs=0.1)

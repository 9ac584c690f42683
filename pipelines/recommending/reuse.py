"""Saved weights put to new use: bound to today's events, or as the start of today's training."""

from pathlib import Path

import numpy as np
import torch

from ..graph import Dataset, History, Vocabulary
from ..graph.history import read_nodes
from ..ingest.event_file import EventSource, heading
from ..models import model_class
from ..prepare.dataset import encode, history_under
from ..training.checkpoint import Weights, shapes_of
from ..training.model import Model
from ..training.settings import RULES, ModelSettings
from .eligibility import Eligibility
from .intake import check_columns
from .recommender import Recommender
from .saved import describe, load_weights, reading


def bound(
    folder: Path, dataset: Dataset, log: EventSource, rules: ModelSettings, eligibility: Eligibility
) -> Recommender:
    """The weights saved in `folder` on exactly these events, with the filters and the device of `rules`.

    They keep no id that the events lack, such as a forgotten one.
    """
    saved = describe(folder)
    check_columns(saved.schema, heading(log))
    model = load_weights(folder, saved, rules.device)
    model.settings = saved.settings.model_copy(
        update={name: getattr(rules, name) for name in RULES - {"horizon"}}
    )
    with reading(folder):
        trained = read_nodes(folder)[: saved.schema.trained_nodes - 1]
    if dataset.history.nodes.to_table()[: len(trained)] == trained:
        model.attach(history_under(saved.schema, dataset, log))
    else:
        _renumber(model, Vocabulary.from_table(trained, saved.schema.bipartite), dataset.history, log)
    return Recommender(saved.name, model, eligibility, saved.training)


def _renumber(model: Model, nodes: Vocabulary, history: History, log: EventSource) -> None:
    """Weights by node fix the numbers of the trained `nodes`, whatever order late or removed events have left."""
    today = history.nodes.to_table().to_pydict().values()
    numbers = np.array([0, *map(nodes.add, *today)], np.int32)
    absent = np.setdiff1d(np.arange(len(nodes)), numbers)
    model.attach(encode(log, numbers[history.log.ends], nodes, model.schema, history.cache))
    for node, name in zip(absent.tolist(), nodes.decode(absent).to_pylist(), strict=True):
        if name is not None:
            nodes.erase(node)
            model.erase(node)


def starting_weights(folder: Path, dataset: Dataset) -> Weights | None:
    """The weights saved in `folder`, if each fits a model of their recipe on this dataset."""
    saved = describe(folder)
    weights = load_weights(folder, saved, "cpu").state_dict()
    with torch.random.fork_rng([]):
        blank = model_class(saved.name)(saved.settings, dataset.schema).state_dict()
    fits = shapes_of(blank).items() <= shapes_of(weights).items()
    return weights if fits and saved.schema.kinds == dataset.schema.kinds else None

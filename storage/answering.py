"""A package's answer to a request, whole or in steps short enough for a server to answer others in between."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from time import perf_counter

import pyarrow as pa

from ..pipelines.clustering import Clustering
from ..pipelines.errors import InputError
from ..pipelines.graph.vocabulary import SOURCE, TARGET
from ..pipelines.recommending import Recommender
from ..pipelines.recommending.answers import with_names, with_names_by_id
from ..pipelines.recommending.lists import SCORES_AT_ONCE
from .requests import Question

FIRST_ROWS, MOST_ROWS = 2, 256  # of a step
PAIRS_A_SECOND = 500_000  # about, in an audience

Steps = Iterator[pa.Table | None]  # the parts of an answer, with None wherever there may be a pause


def answer_in_steps(
    model: Recommender, clustering: Clustering | None, asked: Iterable[Question], seconds: float | None = None
) -> Steps:
    """With `seconds`, about that much work lies between two pauses."""
    for number, question in enumerate(asked):
        if number:
            yield None
        for part in _steps(model, clustering, question, seconds):
            if part is not None and question.row is not None:
                part = part.append_column("row", pa.repeat(question.row, len(part)))
            yield part


def _steps(
    model: Recommender, clustering: Clustering | None, question: Question, seconds: float | None
) -> Steps:
    if question.task == "audience":
        yield from _audiences(model, question, seconds)
        return
    if seconds is None or question.task == "embed" or "basket" in question.parameters:
        yield _answer(model, clustering, question)
        return
    if not question.ids:
        history = model.model.history
        question = replace(
            question, ids={"source": history.nodes.decode(history.known_sources(len(history))).to_pylist()}
        )
    start, rows = 0, FIRST_ROWS
    while True:
        began = perf_counter()
        part = _answer(model, clustering, question[start : start + rows])
        fitting = max(int(rows * seconds / (perf_counter() - began)), FIRST_ROWS)
        start, rows = start + rows, min(fitting, 4 * rows, MOST_ROWS)
        yield part
        if start >= len(question):
            return
        yield None


def _audiences(model: Recommender, question: Question, seconds: float | None) -> Steps:
    filters = dict(question.parameters)
    k, time, targets = filters.pop("k", None), filters.pop("time", None), question.ids["target"]
    if seconds is None:
        yield model.audience(targets, k, time, **filters)
        return
    for first in range(max(len(targets), 1)):
        step = min(int(seconds * PAIRS_A_SECOND), SCORES_AT_ONCE)
        yield from model.audience_in_steps(targets[first : first + 1], k, time, filters, step)


def _answer(model: Recommender, clustering: Clustering | None, question: Question) -> pa.Table:
    ids, parameters = question.ids, dict(question.parameters)
    match question.task:
        case "recommend":
            return model.recommend(ids.get("source"), **parameters)
        case "related":
            condition = parameters.pop("targets", None)
            return model.related(ids["target"], condition=condition, **parameters)
        case "forecast":
            return model.forecast(ids.get("source"), **parameters)
        case "embed":
            return model.embed(ids["node"], **parameters)
        case "score":
            return _scores(model, question)
    if clustering is None:
        raise InputError("This version has no clusters. Publish one from a run with clustering=true.")
    return with_names_by_id(clustering.lookup(ids["node"], **parameters), model.model.history)


def _scores(model: Recommender, question: Question) -> pa.Table:
    history, ids = model.model.history, question.ids
    table = pa.table(
        {end: pa.array(own, pa.string()) for end, own in ids.items()}
        | {"score": model.score(ids["source"], ids["target"], **question.parameters)}
        | {f"{end}_known": model.knows(own, end) for end, own in ids.items()}
    )
    sources, targets = history.nodes.find(ids["source"], SOURCE), history.nodes.find(ids["target"], TARGET)
    return with_names(table, history, source_name=sources, target_name=targets)

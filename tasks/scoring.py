"""Scores from events that the scored weights never saw: a backtest's, or the champion's since its training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..pipelines.artifacts import read_artifact, write_artifacts
from ..pipelines.evaluation.evaluate import evaluate_from, unseen_start
from ..pipelines.evaluation.fit_check import Reference
from ..pipelines.evaluation.list_scores import judged_horizon
from ..pipelines.evaluation.next_event import queries_from
from ..pipelines.evaluation.scores import MODEL
from ..pipelines.prepare.splits import latest_start
from ..pipelines.recommending import Policy, Recommender
from ..pipelines.reports.verdict import FEWEST_ROWS, FEWEST_SOURCES
from ..storage.entries import Scored
from ..storage.pyfunc import Package
from .night import Night
from .step import say, step


@dataclass(frozen=True)
class Scores:
    """`folder` has the artifacts `evaluation` and `scored`, which travel with the version that they describe."""

    folder: Path
    scored: Scored

    @classmethod
    def read(cls, folder: Path) -> "Scores | None":
        content = read_artifact(folder, "scored")
        return content and cls(folder, Scored.model_validate(content))


def score_unseen(night: Night, recommender: Recommender, folder: Path, version: int | None = None) -> Scores:
    """`version` trained the weights, unless they are a backtest's."""
    model, start = recommender.model, unseen_start(recommender.model)
    say(f"Evaluating on the last {len(model.history) - start:,} events.")
    evaluation = evaluate_from(model, recommender.eligibility, start, night.plan.settings.run.sample)
    until, first, last = map(
        model.schema.clock.written, (model.schema.trained_until, *model.history.log.time[[start, -1]])
    )
    scored = Scored(
        weights="backtest" if version is None else "champion",
        version=version,
        trained_until=until,
        first=first,
        last=last,
        run_id=night.run_id,
        scores={MODEL: evaluation.metrics, **evaluation.baselines},
    )
    write_artifacts(folder, evaluation=evaluation.summary(), scored=scored.model_dump(mode="json"))
    return Scores(folder, scored)


@step
def judge_champion(night: Night) -> Scores | None:
    """On the events since its training or, while those are too few, as it was last judged."""
    previous = night.setup.previous
    assert previous
    champion = night.prepared.bind(previous.saved_model, night.plan.settings.model)
    if _has_enough_unseen(champion):
        return score_unseen(
            night, champion, night.workspace.scratch / "champion-scores", previous.latest.weights_of
        )
    return Scores.read(Package(previous.package).scores)


def champion_reference(champion: Recommender) -> Reference:
    if _has_enough_unseen(champion):
        return Reference.of(champion, unseen_start(champion.model))
    return Reference.of(champion, latest_start(champion.model.history.log, judged_horizon(champion)))


def _has_enough_unseen(recommender: Recommender) -> bool:
    model = recommender.model
    policy = Policy.of(model, recommender.eligibility)
    _, slots = queries_from(policy, unseen_start(model), np.random.default_rng(0))
    return len(slots) >= FEWEST_ROWS and len(np.unique(model.history.log.slot_nodes[slots])) >= FEWEST_SOURCES

"""Who is served after this run: the candidate, a challenger that has waited for evidence, or the champion."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..pipelines.artifacts import require_artifact
from ..pipelines.errors import InputError
from ..pipelines.evaluation.gate import Comparison, compare_with_champion, judged_horizon
from ..pipelines.recommending import Recommender, load
from ..pipelines.recommending.reuse import CONDITIONS
from ..pipelines.reports.verdict import verdict as against_baselines
from ..storage.pyfunc import Package
from ..storage.releases import WAITING, Release
from .job import Job
from .models import load_candidate
from .step import step


@dataclass(frozen=True)
class Verdict:
    reason: str
    comparison: Comparison | None = None  # of the candidate with the champion
    served: Path | None = None  # older weights with fresh state, unless the candidate is promoted
    weights_of: int | None = None  # the version that trained those
    waiting: Path | None = None  # the challenger to judge again, on more events, in the next run

    @property
    def promoted(self) -> bool:
        return self.served is None


@step
def gate(job: Job) -> Verdict:
    previous = job.previous
    if previous is None:
        return Verdict(f"The first model becomes champion. {_standing(job)}")
    title = f"version {previous.latest.champion}"
    try:
        champion = _refreshed(job, Package(previous.package).recommender)
    except InputError as error:
        if previous.latest.pinned:
            raise InputError(
                f"The pinned {title} cannot read these events. {error} "
                f"Or take back the change with `tidegraph ingest --undo`, and lift the pin with "
                f"`tidegraph promote {previous.latest.champion}` before you make it again."
            ) from None
        return Verdict(f"The champion, {title}, cannot read the log as it is now set up. {_standing(job)}")
    comparison = _compare(job, load_candidate(job), champion)
    stays = Verdict(
        f"Not promoted: {comparison}.",
        comparison,
        job.workspace.scratch / "served",
        previous.latest.weights_of,
    )
    if previous.latest.pinned:
        verdict = replace(
            stays, reason=f"Not promoted, because the champion is pinned. The gate found {comparison}."
        )
    elif comparison.outcome == "passed":
        return Verdict(f"Promoted: {comparison}.", comparison)
    else:
        verdict, champion = _hear_waiting(job, previous, stays, champion)
    assert verdict.served
    champion.save(verdict.served)
    return verdict


def _standing(job: Job) -> str:
    """Against the baselines, in the report's own words."""
    found = against_baselines(require_artifact(job.artifacts, "evaluation")["next_event"], "event")
    return f"{found.heading}: {found.evidence}"


def conditions_of(job: Job) -> dict[str, Any]:
    """With absolute paths, so that `promote` finds the lists from any folder."""
    conditions = job.settings.model_dump(include=CONDITIONS)
    return {
        name: str(value.resolve()) if isinstance(value, Path) else value for name, value in conditions.items()
    }


def _hear_waiting(
    job: Job, previous: Release, stays: Verdict, champion: Recommender
) -> tuple[Verdict, Recommender]:
    """A new candidate has only its test events to show. One that waits gains every night's events as well."""
    undecided = stays.comparison and stays.comparison.outcome == "undecided"
    stays = replace(stays, waiting=job.candidate if undecided else None)
    if previous.waiting is None:
        return stays, champion
    try:
        waiting = _refreshed(job, load(previous.folder / WAITING, job.settings.device))
    except InputError:
        return stays, champion
    comparison = _compare(job, waiting, champion)
    heard = f"{stays.reason} The earlier challenger, version {previous.waiting},"
    if comparison.outcome == "passed":
        return replace(
            stays, reason=f"{heard} becomes champion: {comparison}.", weights_of=previous.waiting
        ), waiting
    if comparison.outcome == "undecided":
        return replace(
            stays, reason=f"{heard} waits on: {comparison}.", waiting=previous.folder / WAITING
        ), champion
    return replace(stays, reason=f"{heard} is dropped: {comparison}."), champion


def _refreshed(job: Job, recommender: Recommender) -> Recommender:
    return job.refreshed(recommender, conditions_of(job))


def _compare(job: Job, contender: Recommender, champion: Recommender) -> Comparison:
    horizon = judged_horizon(job.settings, contender.model.schema)
    return compare_with_champion(contender, champion, job.plan.run.margin, horizon)

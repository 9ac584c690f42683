"""The checks of the feed: whether the new events may be published, and whether any came at all."""

from ..pipelines.clock import Clock
from ..pipelines.evaluation.feed import collapsed_score, rewritten_past, unusual_counts
from ..pipelines.evaluation.list_scores import METRIC
from ..pipelines.evaluation.scores import MODEL
from ..pipelines.recommending import Recommender
from ..storage.errors import HeldError, SilentFeedError
from ..storage.releases import Release
from ..storage.workspace import Workspace
from .prepared import Prepared
from .setup import Setup
from .step import say, step


@step
def check_feed(setup: Setup, prepared: Prepared) -> None:
    if (previous := setup.previous) and (saved := setup.champion):
        readable = saved.schema.has_columns_of(prepared.dataset.schema)
        champion = prepared.bind(previous.saved_model, setup.settings.model) if readable else None
        if causes := hold_if_unusual(setup.workspace, prepared, previous, champion):
            raise HeldError(held_message(causes))


@step
def accept_events(setup: Setup) -> None:
    if setup.workspace.store.held():
        say("The held events are accepted.")
    setup.workspace.store.accept()


def hold_if_unusual(
    workspace: Workspace, prepared: Prepared, previous: Release, champion: Recommender | None
) -> list[str]:
    """The causes of the hold, if there is one now or was one already."""
    store, dataset = workspace.store, prepared.dataset
    if store.held() or not store.has_unchecked() or (since := store.checked_until()) is None:
        return store.held()
    rewrite = store.rewrite()
    horizon = (champion and champion.model.horizon) or dataset.schema.default_horizon
    causes = rewritten_past(rewrite.past, rewrite.added, rewrite.removed) + unusual_counts(
        dataset, since, horizon
    )
    if champion and not causes:
        last_honest = previous.scored.scores.get(MODEL, {}).get(METRIC) if previous.scored else None
        causes = collapsed_score(champion, since, last_honest)
    if causes:
        store.hold(causes)
    return causes


def held_message(causes: list[str]) -> str:
    return (
        f"The night is held: the new events are stored, and the last release stays. {' '.join(causes)} "
        "If the export is wrong, take back every held ingest with `tidegraph ingest --undo`. "
        "If it is right, publish it with `tidegraph run --accept`."
    )


@step
def check_silence(setup: Setup) -> None:
    if (longest := setup.settings.run.max_silence) is None:
        return
    silence, wall = setup.workspace.silence(), Clock()
    if silence > wall.duration(longest):
        raise SilentFeedError(
            f"The feed has been silent for {wall.spoken(silence)}, longer than "
            f"max_silence={longest}. Check the export, or raise that setting."
        )

"""Whether last night went well, and what to do if it did not."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median
from textwrap import shorten

from ..pipelines.clock import SECOND, Clock
from ..pipelines.reports.wording import counted, moment
from ..storage.attempts import Attempt, last_attempt
from ..storage.releases import Release
from ..storage.workspace import Workspace

NIGHT, PATIENCE, RUNS_FOR_RHYTHM = timedelta(days=1), 1.5, 10
LONGEST_MESSAGE = 700
LONGEST_SILENCE = "7d"  # where `max_silence` is not set
ENDINGS = {
    "failed": ("The last run failed", "Mend the cause, and run it again"),
    "refused": ("The last run failed: its input or settings were refused", "Mend those, and run it again"),
    "interrupted": ("The last run was interrupted", "Run it again"),
}


@dataclass(frozen=True)
class Notice:
    tone: str  # good, bad, unsure or note
    heading: str
    text: str
    remedies: dict[str, str]  # what to type, by when to type it
    flow_run_id: str | None = None


def notices(workspace: Workspace, release: Release | None) -> list[Notice]:
    """The gravest first. Only where nothing is amiss does the first one say that all went well."""
    attempt = last_attempt(workspace)
    ending = _hold(workspace, release, attempt) or _bad_ending(attempt, release)
    if release is None:
        return [
            ending
            or Notice("note", "Nothing is published yet", "", {"Train a first model": "tidegraph run LOG"})
        ]
    found = [notice for notice in (ending, _stale(workspace, release, attempt)) if notice]
    if not found:
        text = f"It was published at {moment(release.latest.published_at)} UTC. {release.latest.reason}"
        found = [Notice("good", "The last run went well", f"The release is up to date. {text}", {})]
    return found + _waiting(workspace, release)


def _hold(workspace: Workspace, release: Release | None, attempt: Attempt | None) -> Notice | None:
    """The store says so, and not the last attempt: an undo ends a hold without another run."""
    if not (causes := workspace.store.held()):
        return None
    remedies = {
        "If the export is wrong, take it back": "tidegraph ingest --undo",
        "If it is right, publish it": "tidegraph run --accept",
    }
    text = f"The new events are too unlike the earlier ones. {' '.join(causes)} {_serving(release)}"
    return Notice("bad", "The night is held", text, remedies, attempt.flow_run_id if attempt else None)


def _bad_ending(attempt: Attempt | None, release: Release | None) -> Notice | None:
    if attempt is None or attempt.outcome == "succeeded":
        return None
    began = f"It began at {moment(attempt.started_at)} UTC."
    if attempt.outcome == "running":
        return Notice("note", "A run is under way", f"{began} {_serving(release)}", {}, attempt.flow_run_id)
    if attempt.outcome == "held":
        heading, text = "The last run was held, and that hold has ended", f"{began} {_serving(release)}"
        return Notice("unsure", heading, text, {"Run again with a sound export": "tidegraph run LOG"})
    heading, remedy = ENDINGS[attempt.outcome]
    text = " ".join(
        filter(
            None,
            [
                began,
                _sentence(shorten(attempt.message, LONGEST_MESSAGE, placeholder=" …")),
                _serving(release),
            ],
        )
    )
    return Notice("bad", heading, text, {remedy: "tidegraph run LOG"}, attempt.flow_run_id)


def _stale(workspace: Workspace, release: Release, attempt: Attempt | None) -> Notice | None:
    published = [entry.published_at for entry in release.entries if entry.action == "run"][-RUNS_FOR_RHYTHM:]
    gaps = [later - earlier for earlier, later in pairwise(published)]
    usual = max(timedelta(seconds=median(gap.total_seconds() for gap in gaps or [NIGHT])), NIGHT)
    now, last_run = datetime.now(UTC), published[-1] if published else release.latest.published_at
    if (idle := now - max(last_run, attempt.started_at if attempt else last_run)) > PATIENCE * usual:
        remedies = {"Check that the schedule or the worker is up, or run it by hand": "tidegraph run LOG"}
        return Notice("bad", "The release is stale", f"No run has started for {_spoken(idle)}.", remedies)
    remedies = {"Check that the export still arrives, and then run": "tidegraph run LOG"}
    if now - last_run > PATIENCE * usual:
        text = f"No run has published anything for {_spoken(now - last_run)}."
        return Notice("bad", "The release is stale", text, remedies)
    longest = release.memory.settings.get("max_silence") or LONGEST_SILENCE
    if (silence := workspace.silence()) > Clock().duration(longest):
        ago = Clock().ago(silence)
        text = f"The newest event came {ago}, so the lists and forecasts are for the time that followed it."
        went_well = attempt is None or attempt.outcome == "succeeded"
        return Notice(
            "unsure",
            "The last run went well, but its data is stale" if went_well else "The data is stale",
            text,
            remedies,
        )
    return None


def _waiting(workspace: Workspace, release: Release) -> list[Notice]:
    store = workspace.store
    if store.held() or (events := store.totals().events - release.latest.events) <= 0:
        return []
    text = f"The store has {counted(events, 'event')} more than the published tables were made from."
    return [Notice("note", "New events wait for a run", text, {"To publish them now": "tidegraph run"})]


def _serving(release: Release | None) -> str:
    if release is None:
        return "Nothing is published yet."
    return f"The release of {moment(release.latest.published_at)} UTC is being served."


def _sentence(message: str) -> str:
    return message if not message or message.endswith((".", "?", "!", "…")) else f"{message}."


def _spoken(time: timedelta) -> str:
    return Clock().spoken(round(time.total_seconds()) * SECOND)

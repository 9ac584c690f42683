"""The command that says whether last night went well."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ..storage.errors import DamageError
from .options import Request, with_request

if TYPE_CHECKING:
    from ..storage.workspace import Workspace

RULES = ("where", "goal", "value", "horizon", "allow_self", "allow_seen", "allow", "block", "lists")
Section = tuple[dict[str, Any], dict[str, str]]  # facts for programs, and lines for people


@with_request()
def status(request: Request) -> None:
    """The last attempt, the champion, its rules, and the age of the data and the release."""
    workspace = request.workspace.require()
    facts: dict[str, Any] = {"workspace": str(workspace.path), "events": 0, "nodes": 0, "champion": None}
    lines, damage = {"Workspace": str(workspace.path)}, []
    sections: list[Callable[[Workspace], Section]] = [_attempt, _events, _release, _whole]
    for section in sections:
        try:
            own_facts, own_lines = section(workspace)
            facts, lines = facts | own_facts, lines | own_lines
        except DamageError as error:
            damage.append(str(error))
    damage = list(dict.fromkeys(damage))
    request.show(facts | {"damage": damage}, "\n".join(f"{name:<14}{text}" for name, text in lines.items()))
    if damage:
        raise DamageError(" ".join(damage))


def _attempt(workspace: "Workspace") -> Section:
    from ..storage.attempts import last_attempt

    if (attempt := last_attempt(workspace)) is None:
        return {"last_attempt": None}, {}
    text = f"{attempt.outcome}, {_when(attempt.finished_at or attempt.started_at)}. {attempt.message}"
    return {"last_attempt": attempt.model_dump(mode="json")}, {"Last attempt": text.strip()}


def _events(workspace: "Workspace") -> Section:
    from ..pipelines.clock import SECOND, Clock

    store = workspace.store
    if not store.exists() or (newest := store.newest()) is None:
        return {"held": []}, {"Events": "none"}
    totals, clock, age, held = store.totals(), store.clock(), workspace.silence(), store.held()
    facts = {"events": totals.events, "nodes": totals.nodes, "newest_event": clock.written(newest)}
    since = f"{'' if clock.calendar else 'ingested '}{Clock().spoken(max(age, 0))} ago"
    lines = {
        "Events": f"{totals.events:,} among {totals.nodes:,} nodes",
        "Newest event": f"{facts['newest_event']}, {since}",
    }
    if held:
        lines["Held"] = "the new events wait for `tidegraph ingest --undo` or `tidegraph run --accept`."
    return facts | {"age_seconds": age / SECOND, "held": held}, lines


def _release(workspace: "Workspace") -> Section:
    from ..storage.releases import current_release
    from ..tasks.wording import spelled

    if (release := current_release(workspace)) is None:
        return {}, {"Champion": "none yet"}
    last, monitoring = release.latest, (release.last_run or release.latest).scores.get("monitor", {})
    rules = {name: spelled(name, value) for name, value in release.memory.settings.items() if name in RULES}
    facts = last.model_dump(
        mode="json", include={"champion", "weights_of", "pinned", "published_at", "reason", "run_id"}
    )
    facts |= {"name": release.name, "model": last.champion_model, "challenger": release.challenger}
    facts |= {"events_observed": last.events, "monitoring": monitoring, "rules": rules}
    facts["release_age_seconds"] = (datetime.now(UTC) - last.published_at).total_seconds()
    lines = {
        "Champion": f"{release.name} version {last.champion}: {last.champion_model}, with the weights of version "
        f"{last.weights_of}{', pinned' * last.pinned}",
        "Challenger": f"version {release.challenger}" if release.challenger else "none",
        "Rules": "; ".join(f"{name}: {text}" for name, text in rules.items()) or "none",
        "Published": f"{_when(last.published_at)}, from {last.events:,} events. {last.reason}",
    }
    if monitoring:
        lines["Monitoring"] = ", ".join(f"{name} {round(value, 3):g}" for name, value in monitoring.items())
    return facts, lines


def _whole(workspace: "Workspace") -> Section:
    from ..storage.releases import current_release
    from ..storage.remembered import recall
    from ..storage.workspace import REPAIR

    workspace.manifest()
    release = current_release(workspace)
    recall(workspace, release and release.verified())
    if lost := workspace.store.damage():
        raise DamageError(f"{' '.join(lost)} Ingest the log again. Or: {REPAIR}")
    return {}, {}


def _when(moment: datetime) -> str:
    from ..pipelines.clock import SECOND, Clock

    age = max(round((datetime.now(UTC) - moment).total_seconds()), 0)
    return f"{moment:%Y-%m-%d %H:%M} UTC, {Clock().spoken(age * SECOND)} ago"

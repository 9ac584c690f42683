"""Traits of a log that make its scores mislead, each with the setting that deals with it."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..duck import name
from .wording import counted, percent

MANY_SELF_LOOPS, MOSTLY_ONCE, FEW_REPEATS = 0.05, 0.5, 0.01
MOST_COLUMNS = 3


@dataclass(frozen=True)
class Finding:
    heading: str
    meaning: str
    remedies: dict[str, str]  # what to type, by what it achieves


def findings(profile: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[Finding]:
    if profile["negatives"]:
        yield _negative_values(profile, settings)
    if (share := profile["self_loops"] / profile["events"]) >= MANY_SELF_LOOPS:
        yield _self_loops(share, settings)
    if (share := profile["sources_once"] / profile["sources"]) > MOSTLY_ONCE:
        yield Finding(
            f"{percent(share)} of the sources appear only once",
            "Such a source has no history to learn from. The column may hold sessions or orders.",
            {"If the log has a longer-lived id, such as the customer": "--source COLUMN"},
        )
    if profile["repeats"] / profile["events"] < FEW_REPEATS and settings.get("allow_seen", True):
        yield Finding(
            "Pairs hardly ever repeat",
            "Lists may still offer a source its past targets, which wastes places on them.",
            {"To recommend new targets only": "--set allow_seen=false"},
        )


def _negative_values(profile: Mapping[str, Any], settings: Mapping[str, Any]) -> Finding:
    shown, others = profile["negatives"][:MOST_COLUMNS], profile["negatives"][MOST_COLUMNS:]
    counts = [
        f"{one['column']} in {counted(one['events'], 'event')} ({percent(one['events'] / profile['goal_events'])})"
        for one in shown
    ]
    if others:
        counts.append(counted(len(others), "more column"))
    column = name(shown[0]["column"])
    condition = f"coalesce({column}, 0) >= 0" if shown[0]["blanks"] else f"{column} >= 0"
    return Finding(
        "Negative values count as successes",
        f"Below zero: {', '.join(counts)}. If these are returns or dislikes, the model learns to recommend them.",
        {
            "To keep them as context only": _flag("goal", condition, settings),
            "To drop them": _flag("where", condition, settings),
        },
    )


def _self_loops(share: float, settings: Mapping[str, Any]) -> Finding:
    heading, drop = (
        f"{percent(share)} of the events are self-loops",
        _flag("where", "source <> target", settings),
    )
    if settings.get("allow_self"):
        meaning = "A node may be recommended to itself, which is easy to get right and lifts every score."
        return Finding(heading, meaning, {"To stop that": "--set allow_self=false", "To drop them": drop})
    meaning = "A node is never recommended to itself, so these events are context and are not scored."
    return Finding(heading, meaning, {"To predict them too": "--set allow_self=true", "To drop them": drop})


def _flag(setting: str, condition: str, settings: Mapping[str, Any]) -> str:
    """The flag replaces the run's own condition, so it has to include it."""
    present = settings.get(setting)
    return f"--{setting} {shlex.quote(f'({present}) AND {condition}' if present else condition)}"

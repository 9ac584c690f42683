"""Whether a model beats the best baseline, decided by the paired interval of its lead."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .wording import counted, number, percent, signed, words

MODEL = "model"
FEWEST_ROWS, FEWEST_SOURCES = 30, 10  # below these, a bootstrap interval is itself unreliable


@dataclass(frozen=True)
class Verdict:
    tone: str  # good, bad or unsure
    heading: str
    evidence: str


def verdict(judged: Mapping[str, Any], row: str) -> Verdict:
    """`judged` is one protocol's summary, and `row` is what it counts: an event or a list."""
    metric, lead = judged["headline"], judged["lead"]
    own, baseline = (judged["metrics"][name][metric] for name in (MODEL, lead["over"]))
    low, high = lead["interval"]
    scores = (
        f"{words(metric)} {number(own)}, against {number(baseline)} for the rule “{words(lead['over'])}”."
    )
    basis = f"{counted(judged['rows'], row)} of {counted(judged['sources'], 'source')}"
    if judged["rows"] < FEWEST_ROWS or judged["sources"] < FEWEST_SOURCES:
        needed = f"a verdict takes {FEWEST_ROWS} {row}s and {FEWEST_SOURCES} sources"
        evidence = f"{scores} That rests on only {basis}; {needed}."
        return Verdict("unsure", "Too little evidence to tell", evidence)
    difference = f"{signed(lead['mean'])} (95% interval {signed(low)} to {signed(high)})"
    evidence = f"{scores} The difference is {difference}, on {basis}."
    if low > 0:
        margin = f" by {percent(own / baseline - 1)}" if baseline else ""
        return Verdict("good", f"The model beats the best baseline{margin}", evidence)
    if high < 0:
        heading = f"A baseline wins: the model is {percent(1 - own / baseline)} behind"
        return Verdict("bad", heading, evidence)
    return Verdict("unsure", "No clear difference from the best baseline", evidence)

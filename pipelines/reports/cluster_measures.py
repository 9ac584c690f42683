"""What the measures of a clustering mean, and what they say together."""

from typing import Any

from .segment_views import Terms
from .verdict import Verdict
from .wording import label, number, percent

CLEAR, WEAK = 0.3, 0.1  # modularity
STABLE = 0.7
AGAINST_LABELS = {
    "acc": "The share of nodes that are in the segment of their label, when each label is matched with one segment.",
    "nmi": "How much a node's segment tells about its label: 0 is nothing, and 1 is all.",
    "ari": "How well segments and labels agree on which pairs of nodes belong together: 0 is chance, and 1 is fully.",
    "macro_f1": "How well each label is found, from 0 to 1, with small labels counting as much as large ones.",
}


def verdict(metrics: dict[str, float], terms: Terms) -> Verdict:
    modularity, stability = metrics["modularity"], metrics.get("stability")
    if modularity < WEAK:
        text = f"{terms.habit} hardly more often than chance would have it."
        return Verdict("bad", "The segments differ little", text)
    text = (
        f"{terms.habit} {'far' if modularity >= CLEAR else 'somewhat'} more often than chance would have it."
    )
    if stability is not None and stability < STABLE:
        text += " Another seed draws the borders differently, so lean on the members with a high confidence."
        return Verdict("unsure", "The borders between the segments are uncertain", text)
    if modularity < CLEAR:
        return Verdict("unsure", "The segments are loose", text)
    return Verdict("good", "The log divides into clear segments", text)


def measures(report: dict[str, Any]) -> list[list[str]]:
    metrics, redone = report["metrics"], "training and clustering" if report["retrained"] else "clustering"
    meanings = {
        "modularity": "The share of all events that stay inside a segment, less the share that chance would put "
        f"there. Under {WEAK} is weak, and {CLEAR} or more is clear.",
        "conductance": "The share of a segment's events that do not stay inside it, averaged over the segments. "
        "Lower is better.",
        "stability": f"How well the segments agree with those from {redone} again with another seed: 0 is chance, "
        "and 1 is fully. It is the adjusted Rand index.",
        "churn": "The share of the nodes whose segment changed since the last run.",
    }
    return _explained(metrics, meanings)


def label_scores(metrics: dict[str, float]) -> list[list[str]]:
    return _explained(metrics, AGAINST_LABELS)


def _explained(metrics: dict[str, float], meanings: dict[str, str]) -> list[list[str]]:
    return [
        [label(name), (percent if name == "churn" else number)(metrics[name]), meaning]
        for name, meaning in meanings.items()
        if name in metrics
    ]

"""Segments' names. They are made when they are read, so none outlives an erased node that it was made from."""

from collections import Counter
from collections.abc import Mapping
from string import capwords
from typing import Any

from ..shortening import shortened

NO_TASTE = "No distinct taste"
MOST_TAGS, MOST_NODES, LONGEST_PART = 3, 2, 36


def segment_names(report: Mapping[str, Any]) -> dict[int, str]:
    """By cluster. Where several would share a name, each gets its id too."""
    names = {segment["cluster"]: _name(segment, report["graph"]) for segment in report["segments"]}
    uses = Counter(names.values())
    return {cluster: f"{name} ({cluster})" if uses[name] > 1 else name for cluster, name in names.items()}


def _name(segment: Mapping[str, Any], graph: str) -> str:
    if tags := segment["tags"][:MOST_TAGS]:
        return ", ".join(map(_tag, tags))
    if nodes := segment["named_after"][:MOST_NODES]:
        link = (
            "Around" if graph != "bipartite" else "Like" if list(segment["sides"]) == ["target"] else "Picks"
        )
        return f"{link} {' and '.join(shortened(node['name'], LONGEST_PART) for node in nodes)}"
    return NO_TASTE


def _tag(tag: Mapping[str, str]) -> str:
    if "column" in tag:
        return f"{tag['column']}: {shortened(tag['value'], LONGEST_PART)}"
    return shortened(capwords(tag["value"]), LONGEST_PART)

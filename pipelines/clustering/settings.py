"""What to cluster, into how many clusters, and with which model."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from ..settings import Settings


class ClusterSettings(Settings):
    clusters: PositiveInt | None = Field(
        None, description="How many clusters; by default chosen from the data."
    )
    labels: Path | None = Field(
        None, description="A file of nodes and their true classes, used only to score."
    )
    cluster_side: Literal["source", "target", "both"] = Field(
        "both", description="Which nodes of a bipartite log to cluster."
    )
    cluster_model: str = Field("tgc", description="The model whose embeddings are clustered.")
    cluster_settings: dict[str, Any] = Field({}, description="Settings of that model.")
    cluster_reruns: int = Field(1, ge=0, le=10, description="Runs with other seeds, to measure stability.")

"""What is refused before a clustering starts."""

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import SettingsError
from ..ingest.event_file import EventSource, heading, read_columns
from ..training import choose_device
from .embedding import settings_of_model
from .labels import read_labels
from .settings import ClusterSettings

MOST_CLUSTERS = 1000


def check_clustering(events: EventSource, settings: ClusterSettings) -> None:
    """Refuse what cannot work, before anything is trained or stored."""
    if settings.clusters or settings.labels:
        nodes = _nodes_of(events, settings.cluster_side)
        if settings.clusters and settings.clusters > min(len(nodes), MOST_CLUSTERS):
            too_many = settings.clusters > len(nodes)
            cause = (
                f"there are only {len(nodes):,} nodes to cluster"
                if too_many
                else f"{MOST_CLUSTERS:,} is the limit"
            )
            raise SettingsError(
                f"Cannot make k={settings.clusters} clusters: {cause}. "
                "Ask for fewer, or leave the number out to have it chosen from the data."
            )
        if settings.labels:
            read_labels(settings.labels, nodes)
    choose_device(settings_of_model(settings).device)


def _nodes_of(events: EventSource, side: str) -> pa.Table:
    """The node and side of everything that is clustered, without preparing the log."""
    ids = {role: pc.unique(read_columns(events, role)[role]) for role in ("source", "target")}
    if heading(events).graph != "bipartite":
        ids = {"node": pc.unique(pa.concat_arrays(list(ids.values())))}
    elif side != "both":
        ids = {side: ids[side]}
    return pa.concat_tables(
        pa.table({"node": own, "side": pa.repeat(name, len(own))}) for name, own in ids.items()
    )

"""The pairs that were associated before a log begins."""

from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..graph import UNKNOWN, Dataset, Vocabulary
from ..graph.vocabulary import SOURCE, TARGET
from ..ingest.cells import as_text
from ..ingest.formats import Batch, read_source
from ..ingest.settings import LogSettings
from ..ingest.sources import list_sources

if TYPE_CHECKING:
    from ..models.dyrep import DyRepSettings

ADVICE = "Give the setting associations a table with a source id and a target id in its first two columns."


def read_associations(dataset: Dataset, settings: "DyRepSettings") -> dict[str, np.ndarray]:
    """[pairs, 2] node numbers, of the pairs whose two nodes both have a training event."""
    if settings.associations is None:
        return {}
    # A header is read as one more pair, which names no node.
    batches = (
        pending()
        for source in list_sources(settings.associations)
        for pending in read_source(source, LogSettings(header=False), narrowest=2)
    )
    parts = [_pairs(batch, dataset.history.nodes) for batch in batches]
    pairs = np.concatenate([np.empty((0, 2), np.int32), *parts])
    pairs = pairs[((pairs != UNKNOWN) & (pairs < dataset.schema.trained_nodes)).all(1)]
    if not len(pairs):
        raise InputError(f"No initial association joins two nodes of the training events. {ADVICE}")
    return {"associations": pairs}


def _pairs(batch: Batch, nodes: Vocabulary) -> np.ndarray:
    for line, reason, _ in batch.broken[:1]:
        raise InputError(
            f"Cannot read line {line} of the associations {batch.file}: {reason}. Mend or remove it."
        )
    if batch.table.num_columns < 2:
        raise InputError(f"The associations in {batch.file} have fewer than two columns. {ADVICE}")
    return np.column_stack(
        [nodes.find(as_text(batch.table.column(role)).to_pylist(), role) for role in (SOURCE, TARGET)]
    )

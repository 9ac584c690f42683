"""A file of true classes. They score a clustering and never shape it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..ids import StoredIds
from ..ingest import LogSettings
from ..ingest.formats import read_source
from ..ingest.ids import tidy_ids
from ..ingest.names import loose
from ..ingest.sources import list_sources

NODE_COLUMNS = ("node", "id", "nodeid")
LABEL_COLUMNS = ("label", "class", "cluster", "community", "segment", "group")
UNLABELLED = -1


def read_labels(path: Path, nodes: pa.Table) -> np.ndarray:
    """A class number for each row of `nodes` (node, side), or UNLABELLED."""
    return pd.factorize(read_label_names(path, nodes))[0]


def read_label_names(path: Path, nodes: pa.Table) -> np.ndarray:
    """The label of each row of `nodes`, or None. The file may list other nodes too."""
    listed, known = _listed(path), nodes.select(["node", "side"]).to_pandas().reset_index(names="row")
    sided = "side" in listed and not known["side"].eq("node").any()
    by_side = [
        listed.assign(node=StoredIds(set(own["node"])).match(listed["node"].tolist())).merge(
            own, on=["node", "side"] if sided else "node"
        )
        for _, own in known.groupby("side")
    ]
    matched = pd.concat(by_side, ignore_index=True).query("label != ''")
    if matched.empty:
        raise InputError(
            f"The label file {path} matches no node that is clustered. It begins with the ids "
            f"{listed['node'][:3].tolist()}, and the log has ids such as {known['node'][:3].tolist()}. "
            "Give a file with a node's id and then its label on each line."
        )
    matched = matched.drop_duplicates(["row", "label"])
    for node in matched["node"][matched.duplicated("row")][:1]:
        raise InputError(f"The label file {path} gives {node!r} two different labels. Keep one.")
    for node in matched["node"][matched.duplicated("node") & (not sided)][:1]:
        raise InputError(
            f"The id {node!r} in the label file {path} is both a source and a target. Give the file the "
            "columns node, label and side, with source or target as the side, or set cluster_side."
        )
    labels = np.full(len(known), None)
    labels[matched["row"]] = matched["label"]
    return labels


def _listed(path: Path) -> pd.DataFrame:
    """`node`, `label` and, where the file has it, `side`. Without known names, the first two columns."""
    settings = LogSettings(header=False)
    batches = [each() for source in list_sources(path) for each in read_source(source, settings, narrowest=2)]
    for line, reason, _ in (row for batch in batches for row in batch.broken):
        raise InputError(f"Cannot read line {line} of the label file {path}: {reason}. Mend or remove it.")
    tables = [batch.table for batch in batches if len(batch.table) and batch.table.num_columns > 1]
    if not tables:
        raise InputError(
            f"The label file {path} has no labels. Give a node's id and then its label on each line."
        )
    table = pa.concat_tables(tables, promote_options="permissive")
    columns = [pc.fill_null(tidy_ids(column), "") for column in table.columns]
    # A heading stays among the rows, where it matches no node.
    heading = table.column_names if batches[0].named else [column[0].as_py() for column in columns]
    names = [loose(name) for name in heading]

    def place(wanted: tuple[str, ...], taken: set[int]) -> int:
        free = [number for number in range(len(names)) if number not in taken]
        return next((number for name in wanted for number in free if names[number] == name), free[0])

    side = {names.index("side")} if "side" in names and len(names) > 2 else set()
    node = place(NODE_COLUMNS, side)
    chosen = {"node": columns[node], "label": columns[place(LABEL_COLUMNS, side | {node})]}
    return pa.table(chosen | ({"side": pc.utf8_lower(columns[min(side)])} if side else {})).to_pandas()

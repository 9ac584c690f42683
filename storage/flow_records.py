"""Deletes old records from the workspace's own Prefect database. A team's server keeps its own rules."""

import json
import sqlite3
from collections.abc import Collection
from contextlib import closing

from .databases import LocalDatabase
from .workspace import Workspace

# Prefect's API cannot delete events, and deletes logs only later, in a service that a short run does not wait for.
DELETIONS = (
    """DELETE FROM flow_run WHERE id IN (
           SELECT id FROM (SELECT id, name, row_number() OVER (PARTITION BY deployment_id ORDER BY created DESC) AS age
                           FROM flow_run WHERE state_type <> 'SCHEDULED') AS run
           WHERE age > :newest AND NOT EXISTS (SELECT 1 FROM json_each(:names) WHERE instr(value, run.name) = 1))""",
    "DELETE FROM log WHERE flow_run_id NOT IN (SELECT id FROM flow_run)",
    """DELETE FROM events WHERE occurred <
           (SELECT created FROM flow_run WHERE state_type <> 'SCHEDULED'
            ORDER BY created DESC LIMIT 1 OFFSET :newest - 1)""",
    "DELETE FROM event_resources WHERE occurred < (SELECT min(occurred) FROM events)",
)


def prune_flow_runs(workspace: Workspace, newest: int, mlflow_names: Collection[str]) -> None:
    """Keep the `newest` by hand and by schedule, however they ended, and those of these MLflow runs."""
    if (path := LocalDatabase(workspace.prefect, "prefect").path).exists():
        with closing(sqlite3.connect(path, timeout=60)) as db, db:
            db.execute("PRAGMA foreign_keys = ON")  # so that their tasks and states go too
            for deletion in DELETIONS:
                db.execute(deletion, {"newest": newest, "names": json.dumps(list(mlflow_names))})

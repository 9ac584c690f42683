"""Keep the copies that `publish_to` names in step with the published release."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from ..pipelines.errors import TidegraphError, UnreachableError
from ..pipelines.ingest import redact
from ..pipelines.ingest.feeds.adbc import dbapi_of, driver_of
from ..pipelines.ingest.feeds.network import retried
from ..storage.copies.contents import Contents
from ..storage.copies.databases import copy_to_database
from ..storage.copies.folders import copy_to_folder
from ..storage.errors import LastingError
from ..storage.files import replace_text
from ..storage.releases import current_release, release_numbers
from ..storage.remembered import recall
from ..storage.tables import COLUMNS, table_path
from ..storage.workspace import Workspace
from .destinations import storable
from .settings import resolved
from .setup import Setup
from .step import say, step


@dataclass
class Copies:
    current: list[str] = field(default_factory=list)  # these and the next two are safe to show
    abandoned: list[str] = field(default_factory=list)  # published to once, but no longer
    failures: list[str] = field(default_factory=list)

    def require(self) -> None:
        if self.failures:
            raise LastingError(
                f"The workspace has the new release, but not every copy does. {' '.join(self.failures)} "
                "The next run, or the same command again, brings them up to date."
            )


@step
def check_destinations(setup: Setup) -> None:
    for url in map(resolved, setup.settings.run.publish_to):
        if driver_of(url):
            dbapi_of(url)


@step
def copy_tables(setup: Setup) -> None:
    _copy(setup.workspace, setup.settings.run.publish_to).require()


def update_copies(workspace: Workspace, given: Iterable[str] = ()) -> Copies:
    """The remembered destinations. `given` are the config file's, which may have the passwords that those lack."""
    remembered = recall(workspace, current_release(workspace)).settings.get("publish_to", [])
    whole = {storable(each): each for each in given}
    return _copy(workspace, [whole.get(each, each) for each in remembered])


def _copy(workspace: Workspace, destinations: Iterable[str]) -> Copies:
    """One that fails does not keep the others from theirs."""
    copies, release = Copies(), current_release(workspace)
    if release is None:
        return copies
    tables = {name: path for name in COLUMNS if (path := table_path(release.folder, name)).exists()}
    contents = Contents(workspace.manifest()["id"], f"{release.number}-{release.latest.run_id}", tables)
    older = set(release_numbers(workspace)) - {release.number}
    known, named = [], []
    with suppress(FileNotFoundError, ValueError):  # it only serves to name abandoned copies
        known = json.loads(workspace.copies_file.read_bytes())
    for destination in destinations:
        try:
            named.append(name := redact(storable(url := resolved(destination))))
            copy = copy_to_database if driver_of(url) else partial(copy_to_folder, kept_numbers=older)
            if retried(partial(copy, url, contents)):
                say(f"Copied the tables to {name}.")
            copies.current.append(name)
        except (TidegraphError, UnreachableError) as error:
            copies.failures.append(str(error))
    if new := [name for name in copies.current if name not in known]:
        replace_text(workspace.copies_file, json.dumps(known + new))
    copies.abandoned = [name for name in known if name not in named and not copies.failures]
    return copies

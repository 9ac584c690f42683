"""Whichever version is the champion, loaded and ready to answer."""

import sys
import time
from contextlib import suppress

from ..pipelines.errors import TidegraphError
from ..storage.errors import OperationError
from ..storage.events.disk import load as load_manifest
from ..storage.pyfunc import Package
from ..storage.releases import require_release
from ..storage.workspace import RELEASE_MANIFEST, Workspace

CHECK_SECONDS = 1.0


class Champion:
    """Swaps its `package` when a new release is published."""

    def __init__(self, workspace: Workspace, device: str) -> None:
        self._workspace, self._device = workspace, device
        self._stamp: tuple[int, int] | None = None
        self._forgotten = 0  # how many ids had been forgotten when the model was loaded
        self._said = ""
        self.refusal: str | None = None  # why no request may be answered
        self._refresh()

    def follow(self) -> None:
        while True:
            time.sleep(CHECK_SECONDS)
            self.check()

    def check(self) -> None:
        """Where the published release cannot be loaded, the old one answers, unless it may hold a forgotten id."""
        try:
            self._refresh()
        except Exception as error:  # whatever it is, the next look may succeed
            cause = f"cannot load {self._workspace.published}: {error}"
            if self._count_forgotten() > self._forgotten:
                self.refusal = f"An id has been forgotten since version {self.version} was loaded"
            self._say(
                f"{self.refusal}. Not answering, and {cause}"
                if self.refusal
                else f"Still serving version {self.version}, but {cause}"
            )

    def _refresh(self) -> None:
        # The link's target would not do: a release's number is used again once its folder has been deleted.
        manifest = (self._workspace.published / RELEASE_MANIFEST).stat()
        if (stamp := (manifest.st_ino, manifest.st_mtime_ns)) != self._stamp:
            forgotten, release = self._count_forgotten(), require_release(self._workspace)
            package = _warmed_up(Package(release.package, self._device))
            self.package, self._name, self.version = package, release.name, release.latest.champion
            self._stamp, self._forgotten, self.refusal = stamp, forgotten, None
        if not self.refusal:
            self._say(f"Serving version {self.version} of {self._name}.")

    def _count_forgotten(self) -> int:
        with suppress(TidegraphError, OperationError, OSError):  # nothing can be forgotten in a damaged store
            return len(load_manifest(self._workspace.store.folder).forgotten)
        return self._forgotten

    def _say(self, state: str) -> None:
        if state != self._said:
            print(state, file=sys.stderr, flush=True)
        self._said = state


def _warmed_up(package: Package) -> Package:
    """No request should wait for code to compile, or for an index to be built."""
    model = package.loaded().recommender
    some = model.model.history.nodes.decode(model.eligible_targets()[:1]).to_pylist()
    model.recommend([""], reasons=True)
    model.recommend(basket=some)
    model.related(some)
    if model.model.heads.forecaster:
        model.forecast([""])
    return package

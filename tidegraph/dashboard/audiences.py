"""A target's audience. No table holds it, so it takes the champion itself."""

from threading import Lock
from typing import TYPE_CHECKING

import pyarrow as pa

from ..storage.releases import Release

if TYPE_CHECKING:
    from ..pipelines.recommending import Recommender

SHOWN, DOWNLOADED = 20, 1000


class Audiences:
    """Loads the champion when it is first needed, and again for each new release."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._loaded: tuple[str, Recommender] | None = None

    def of(self, release: Release, target: str, k: int) -> pa.Table:
        from ..pipelines.recommending import load

        with self._lock:
            if self._loaded is None or self._loaded[0] != release.latest.run_id:
                self._loaded = None  # so that two are never in memory
                self._loaded = release.latest.run_id, load(release.verified().saved_model, "cpu")
            return self._loaded[1].audience([target], k)

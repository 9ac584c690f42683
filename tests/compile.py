"""Fills numba's cache, and Python's for the largest libraries."""

import tidegraph
import tidegraph.tasks.release
from tests.support import example_events

if __name__ == "__main__":
    events = example_events(300)
    model = tidegraph.fit(events, epochs=1, validation=0, encoder="none", device="cpu")
    model.recommend(reasons=True)
    model.related(events.table["target"][:1])

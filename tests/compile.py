"""Fills numba's cache, and Python's for the largest libraries."""

from tidegraph.pipelines.process import whole_process


@whole_process()
def main():
    import tidegraph
    import tidegraph.tasks.release
    from tests.support import example_events

    events = example_events(300)
    model = tidegraph.fit(events, epochs=1, validation=0, encoder="none", device="cpu")
    model.recommend(reasons=True)
    model.related(events.table["target"][:1])


if __name__ == "__main__":
    main()

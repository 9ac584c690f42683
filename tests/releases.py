"""A small published workspace, made without Prefect or a registry. Its users are numbers, and its items text."""

import pyarrow as pa

import tidegraph
from tidegraph.pipelines.clustering import ClusterSettings, cluster_events
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.pipelines.recommending.shards import all_recommendations
from tidegraph.storage.entries import Entry
from tidegraph.storage.pyfunc import Package, save_package
from tidegraph.storage.releases import MODEL, Memory, Release, TrainingClock, require_release, switch_to
from tidegraph.storage.tables import write_tables
from tidegraph.storage.workspace import Workspace

USERS = ["17850", "7", "007", "17", "17000", "1234567", "528", "900"]
ITEMS = ["1", "1.0", "2", "café", "POST", "Ångström", "a b", "tea"]
BLOCKED, TOP_K = "POST", 5


def stocked(folder):
    workspace = Workspace(folder)
    pairs = [(step % 8, (step % 8 + step // 8 % 3) % 8) for step in range(96)]
    log = {
        "user": [f"{USERS[user]}.0" for user, _ in pairs],
        "item": [ITEMS[item] for _, item in pairs],
        "time": range(len(pairs)),
    }
    with workspace.writing():
        workspace.establish()
        workspace.store.ingest([pa.table(log)], LogSettings(graph="bipartite", time_unit="steps"))
    return workspace


def publish(workspace, version=1, clustering=False):
    events = workspace.store.read()
    model = tidegraph.fit(events, "jodie", epochs=1, block=[BLOCKED])
    settings = ClusterSettings(clusters=2, cluster_reruns=0, cluster_settings={"epochs": 1})
    entry = Entry(
        **dict.fromkeys(("version", "champion", "weights_of"), version),
        **dict.fromkeys(("model", "champion_model"), model.name),
        run_id=f"run{version}",
        as_of=model.newest,
        action="run",
        promoted=True,
        pinned=False,
        reason="",
        events=len(events),
        nodes=len(USERS) + len(ITEMS),
    )
    release = Release(
        registry="",
        name="shop",
        top_k=TOP_K,
        memory=Memory(),
        training_clock=TrainingClock(newest=0, events=1),
        entries=[entry],
    )
    with workspace.writing():
        (folder := workspace.scratch / "release").mkdir()
        model.save(workspace.scratch / "model")
        if clustering:
            cluster_events(events, settings).save(workspace.scratch / "clusters")
        save_package(folder / MODEL, workspace.scratch / "model", workspace.scratch / "clusters")
        write_tables(folder, {"recommendations": all_recommendations(model, TOP_K)}, [entry], events.clock)
        switch_to(workspace, release, folder)
    return Package(require_release(workspace).package)

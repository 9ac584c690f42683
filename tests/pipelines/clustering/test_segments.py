"""Segments' names and descriptions, on a shop in which three tastes are planted."""

import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import tidegraph
from tests.dashboard_site import table_after
from tidegraph.pipelines.clustering import Clustering, ClusterSettings, cluster_events
from tidegraph.pipelines.clustering.names import NO_TASTE, segment_names
from tidegraph.pipelines.clustering.traits import picked_nodes
from tidegraph.pipelines.ingest.conditions import select
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.reports.clusters import cluster_report

RELEASED = Path(__file__).parents[2] / "released" / "0.2.0" / "shop.tar.xz"
RANGES = ("Hot water bottle", "Lantern", "Teapot")
USERS, ITEMS = np.arange(120), np.arange(60)


@cache
def orders(loyalty=0.9):
    """A user's or an item's taste is its number modulo 3. Every other event is an order."""
    rng = np.random.default_rng(0)
    user = rng.choice(USERS, 4000)
    taste = np.where(rng.random(len(user)) < loyalty, user % 3, rng.integers(3, size=len(user)))
    item = 3 * rng.integers(len(ITEMS) // 3, size=len(user)) + taste
    columns = {"user": [f"u{each}" for each in user], "item": [f"i{each}" for each in item]}
    return pd.DataFrame(
        columns | {"time": range(len(user)), "price": 1 + taste, "paid": np.arange(len(user)) % 2}
    )


def node_table():
    items = {
        "node": [f"i{item}" for item in ITEMS],
        "side": "target",
        "size": 100 + ITEMS,
        "name": [f"{('Red', 'Blue')[item % 2]} {RANGES[item % 3]} no. {item}" for item in ITEMS],
    }
    users = {
        "node": [f"u{user}" for user in USERS],
        "side": "source",
        "size": USERS,
        "name": [f"Ann {('Smith', 'Jones', 'Khan')[user % 3]}" for user in USERS],
        "Country": np.where(USERS % 3 == 2, "France", "Wales"),
        "age": (30 + 10 * (USERS % 3)).astype(str),
        "phone": (5550000 + USERS).astype(str),
        "email": [f"u{user}@example.org" for user in USERS],
    }
    return pd.concat([pd.DataFrame(items), pd.DataFrame(users)])


@cache
def clustered(side="source", has_table=True, loyalty=0.9, labels=None):
    nodes = {"nodes": node_table(), "node_features": ["size"]} if has_table else {}
    events = tidegraph.read_events(orders(loyalty), graph="bipartite", time_unit="steps", **nodes)
    events = select(events, None, "paid = 1", "price")
    settings = ClusterSettings(clusters=3, cluster_side=side, cluster_reruns=0, labels=labels)
    return cluster_events(events, settings), events


def segment_of(found, node, side="source"):
    [cluster] = found.lookup(node, side)["cluster"].to_pylist()
    [segment] = [each for each in found.report["segments"] if each["cluster"] == cluster]
    return segment | {"name": segment_names(found.report)[cluster]}


def test_a_segment_is_named_after_what_its_members_are_and_pick():
    found, _ = clustered()
    assert [segment_of(found, f"u{user}")["name"] for user in range(3)] == [
        "Hot Water Bottle",
        "Lantern",
        "Country: France, Teapot",
    ]
    assert segment_of(clustered("target")[0], "i0", "target")["name"] == "Hot Water Bottle"


def test_attributes_describe_groups_and_identify_nobody():
    own = segment_of(clustered()[0], "u2")["sides"]["source"]
    attributes = {each["column"]: each.get("mean", each.get("value")) for each in own["attributes"]}
    assert attributes == {"Country": "France", "age": 50}


def test_value_is_that_of_the_goal_events_on_the_card_and_in_the_table():
    found, events = clustered()
    paid = orders().query("paid == 1").groupby("user")["price"].sum()
    table = found.members(prepare(events).history).to_pandas()
    assert table.set_index("node")["value"].to_dict() == paid.to_dict()
    assert (
        segment_of(found, "u0")["sides"]["source"]["value"] == paid[[f"u{user}" for user in USERS[::3]]].sum()
    )


def test_the_sides_are_counted_and_described_apart(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("u0,gold\nu3,gold\nu6,gold\nu9,tin\ni0,cosy\n")
    found, _ = clustered("both", labels=labels)
    sources, targets = (segment_of(found, "u0")["sides"][side] for side in ("source", "target"))
    assert (sources["members"], sources["labels"]) == (40, [{"value": "gold", "share": 0.75}])
    assert (targets["members"], targets["labels"]) == (20, [{"value": "cosy", "share": 1}])
    assert {entry["side"] for entry in sources["typical"]} == {"source"}
    sizes = {each["feature"]: each["mean"] for each in segment_of(found, "u0")["features"]}
    assert sizes == {"source feature 1": USERS[::3].mean(), "target feature 1": 100 + ITEMS[::3].mean()}
    found.save(tmp_path)
    page = cluster_report(tmp_path)
    assert table_after(page, "periods")[-1][1::2] == ["120", "60"]
    assert "3 segments of 120 sources and 60 targets" in page and "60 members" not in page
    assert "gold, for 75%" in page and "meet" not in page.partition("<script")[0]


def test_where_all_pick_alike_no_segment_has_a_taste():
    names = segment_names(clustered(loyalty=0)[0].report)
    assert names == {cluster: f"{NO_TASTE} ({cluster})" for cluster in range(3)}


def test_what_all_members_pick_names_them_however_unevenly_but_buying_more_of_everything_does_not():
    labels, counts = np.repeat([0, 1, 2], 10), np.zeros((30, 40))
    counts[:, 1] = counts[:10, 0] = 1
    counts[0, 0] = 1000
    counts[:10, 1] = 200
    counts[10:20, 2:] = 1
    counts[20:, 2:] = 38 * (np.arange(38) % 10 == np.arange(10)[:, None])
    named_after = picked_nodes(sparse.csr_array(counts / counts.sum(1, keepdims=True)), labels, 3)
    assert 0 in named_after[0] and not len(named_after[1])


def test_a_forgotten_id_leaves_the_name_that_was_made_from_it():
    found, events = clustered(has_table=False)
    _, first, _, second = segment_of(found, "u0")["name"].split()
    assert int(first[1:]) % 3 == int(second[1:]) % 3 == 0
    erased = found.without(first, "target")
    assert segment_of(erased, "u0")["name"].startswith(f"Picks {second} and ")
    assert first not in " ".join(erased.members(prepare(events).history)["cluster_name"].to_pylist()).split()
    assert segment_of(clustered()[0].without("France"), "u2")["name"] == "Teapot"


def test_a_clustering_of_the_first_releases_has_names_and_counts_only_its_own_events(tmp_path):
    with tarfile.open(RELEASED) as archive:
        archive.extractall(tmp_path, [each for each in archive if "/clustering/" in each.name], filter="data")
    folder = max(tmp_path.rglob("clustering"))
    found = Clustering.load(folder)
    events = sum(segment["sides"]["node"]["events"] for segment in found.report["segments"])
    assert events == found.report["events"]
    assert set(segment_names(found.report)) == set(found.assignments["cluster"].to_pylist())
    page = cluster_report(folder)
    assert table_after(page, "periods")[-1][1] == f"{sum(found.report['sizes']):,}"
    found.save(folder)
    assert cluster_report(folder) == page and Clustering.load(folder).metrics == found.metrics

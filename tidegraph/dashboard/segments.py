"""The published segments: described as their run found them, and counted as the `clusters` table has them now."""

from typing import Any

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from ..pipelines.clustering.stored_report import read_report
from ..pipelines.reports.clusters_charts import PALE
from ..pipelines.reports.segment_views import Segment, segments_of, terms_of
from ..storage.releases import Release
from .rows import Page, page_of, rows

# Events' values are kept in single precision, so further digits of their sum would be noise.
MEMBERS = """
    SELECT node, side, clusters.name, cluster, cluster_name, confidence, clusters.events,
           printf('%.7g', clusters.value)::DOUBLE AS value, probability, forecasts.value AS expected_value
    FROM clusters LEFT JOIN forecasts ON node = source AND side <> 'target' WHERE cluster = $cluster"""
BEST_FIRST = "side, value DESC NULLS LAST, events DESC NULLS LAST, confidence DESC, node"
# What a report of an earlier release may lack.
BLANK_SIDE: dict[str, Any] = {"active_share": None, "typical": [], "attributes": [], "labels": []}
BLANK_SEGMENT: Segment = {"colour": PALE, "inside": None, "favourites": [], "features": [], "sides": {}}


def published_segments(db: DuckDBPyConnection, release: Release | None) -> dict[str, Any]:
    """`segments` by cluster, and what a page needs to describe them."""
    if release is None or not release.saved_clustering.exists():
        return {"segments": {}}
    report = read_report(release.saved_clustering)
    described = {segment["cluster"]: segment for segment in segments_of(report)}
    totals = rows(
        db,
        """SELECT cluster, side, count(*) AS members, sum(events)::BIGINT AS events, sum(value) AS value
           FROM clusters GROUP BY cluster, side
           ORDER BY sum(count(*)) OVER (PARTITION BY cluster) DESC, cluster, side""",
    )
    segments: dict[int, Segment] = {}
    for row in totals:
        stored = described.get(key := row["cluster"], BLANK_SEGMENT | {"cluster": key, "name": "Unnamed"})
        own = stored["sides"].get(row["side"], BLANK_SIDE)
        counts = {
            name: own.get(name) if row[name] is None else row[name] for name in ("members", "events", "value")
        }
        segments.setdefault(key, stored | {"sides": {}})["sides"][row["side"]] = own | counts
    return {"segments": segments, "terms": terms_of(report), "active_since": report["active_since"]}


def members_on_page(db: DuckDBPyConnection, cluster: int, side: str, asked: str) -> Page:
    return page_of(db, f"FROM ({MEMBERS}) WHERE side = $side", BEST_FIRST, asked, cluster=cluster, side=side)


def members_to_download(db: DuckDBPyConnection, cluster: int, sides: list[str]) -> DuckDBPyRelation:
    """With the node table's own columns, such as an address to write to."""
    query = f"""
        WITH members AS (SELECT *, row_number() OVER (ORDER BY {BEST_FIRST}) AS tidegraph_place FROM ({MEMBERS}))
        SELECT * EXCLUDE (tidegraph_place)
        FROM (FROM members LEFT JOIN (SELECT * EXCLUDE (name) FROM nodes) USING (node, side) WHERE side IN $sides)
        ORDER BY tidegraph_place"""
    return db.sql(query, params={"cluster": cluster, "sides": sides})

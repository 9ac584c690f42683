"""Ingest: the counts of the public logs, a large CSV against DuckDB's own copy, and the cost of one more day."""

import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tidegraph.pipelines.duck import connect, literal
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.events import EventStore

from .logs import LOGS
from .measure import in_new_process, print_table, timed

ROWS = 20_000_000
REPEATS = 3
# Events and nodes, as the logs are described.
COUNTS = {
    "uci": (59_835, 1_899),
    "enron": (125_235, 184),
    "wikipedia": (157_474, 8_227 + 1_000),
    "uslegis": (60_396, 225),
    "bitcoin-otc": (35_592, 5_881),
    "mathoverflow": (506_550, 24_818),
    "movielens": (100_836, 610 + 9_724),
    "movietweetings": (100_000, 16_554 + 10_506),
    "online-retail": (406_829, 4_372 + 3_684),
    "amazon-beauty": (198_502, 22_363 + 12_101),
    "tafeng": (571_933, 13_858 + 11_997),
    "yoochoose": (83_846, 21_210 + 2_933),
    "github": (20_726, 282),
    "school": (188_508, 327),
    "patent": (41_916, 12_214),
    "dblp": (222_165, 28_085),
    "workplace": (78_249, 217),
    "diginetica": (12_391, 2_986 + 7_139),
    "otto": (862, 20 + 510),
}
SAMPLES = {
    "diginetica": ("sample_train-item-views.csv", "session_id", "item_id", "eventdate", "bipartite"),
    "otto": ("train.jsonl", "session", "aid", "ts", "bipartite"),
}
# A synthetic year of a million users and 100,000 items, a few of them popular.
_USER, _ITEM = "hash(range) % 1000000", "floor(100000 * pow(hash(range, 1) % 1000000 / 1e6, 3))::INT"
_SECOND = f"1704067200 + range * 31536000 // {ROWS}"
SHAPES = {
    "whole numbers, Unix times": f'{_USER} AS "user", {_ITEM} AS item, {_SECOND} AS time',
    "text ids, ISO times": f"""'u' || {_USER} AS "user", 'sku-' || {_ITEM} AS item,
                               make_timestamp(({_SECOND}) * 1000000) AS time""",
}
COPY = "import duckdb, sys; duckdb.read_csv(sys.argv[1]).write_parquet(sys.argv[2])"
INGEST = (
    "import sys; from tidegraph.pipelines.ingest import LogSettings; from tidegraph.storage.events import EventStore;"
    f"assert EventStore(sys.argv[2]).ingest(sys.argv[1], LogSettings()).added == {ROWS}"
)


def run(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print_table(["Log", "Events", "Nodes", "Rejected", "As described"], public_logs(data, scratch))
        print_table(["The last day of online-retail", "Seconds"], one_more_day(data, scratch))
        print_table(
            [f"{ROWS:,} rows", "DuckDB's copy", "Ingest", "Ratio", "Peak memory"], large_files(scratch)
        )


def public_logs(data: Path, scratch: Path) -> Iterator[list[str]]:
    for name, (file, source, target, time, graph) in (LOGS | SAMPLES).items():
        settings = LogSettings.parse({"source": source, "target": target, "time": time, "graph": graph})
        result = EventStore(scratch / name).ingest(data / name / file, settings)
        verdict = "yes" if (result.events, result.nodes) == COUNTS[name] else "NO"
        yield [name, f"{result.events:,}", f"{result.nodes:,}", f"{result.rejected:,}", verdict]


def one_more_day(data: Path, scratch: Path) -> Iterator[list[str]]:
    folder = data / "online-retail" / "by-day"
    *year, day = sorted(folder.iterdir())
    EventStore(scratch / "year").ingest(year, LogSettings())
    for label, logs, start in (
        ("into an empty store", day, None),
        (f"after the other {len(year)} days", day, scratch / "year"),
        ("the same, given as the whole folder", folder, scratch / "year"),
    ):
        yield [label, f"{statistics.median(_seconds(logs, start, scratch) for _ in range(5)):.2f}"]


def _seconds(logs: Path, start: Path | None, scratch: Path) -> float:
    store = scratch / "store"
    shutil.rmtree(store, ignore_errors=True)
    if start:
        shutil.copytree(start, store)
    os.sync()  # or the ingest would wait for the copy to reach the disk
    return timed(EventStore(store).ingest, logs, LogSettings())[1]


def large_files(scratch: Path) -> Iterator[list[str]]:
    log = scratch / "large.csv"
    for label, columns in SHAPES.items():
        with connect() as connection:
            price = "(hash(range, 2) % 10000 / 100)::DECIMAL(6, 2) AS price"
            connection.execute(f"COPY (SELECT {columns}, {price} FROM range({ROWS})) TO {literal(log)}")
        os.sync()
        runs = []
        for _ in range(REPEATS):
            with tempfile.TemporaryDirectory() as output:
                runs.append(
                    (
                        in_new_process(COPY, log, f"{output}/copy"),
                        in_new_process(INGEST, log, f"{output}/store"),
                    )
                )
        copy, ingest = (statistics.median(run[which][0] for run in runs) for which in (0, 1))
        peak = max(run[1][1] for run in runs)
        yield [label, f"{copy:.1f} s", f"{ingest:.1f} s", f"{ingest / copy:.2f}", f"{peak:.2f} GB"]

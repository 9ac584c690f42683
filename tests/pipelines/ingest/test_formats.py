import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.logs import SECOND, rows, utc
from tidegraph.pipelines.errors import InputError, SettingsError
from tidegraph.pipelines.ingest import read_events, text

LOG = "user,item,time\nann,007,1700000000\nbob,C#,1700000060\nann,7,1700000120\n"
EVENTS = [
    ("ann", "007", 1700000000 * SECOND),
    ("bob", "C#", 1700000060 * SECOND),
    ("ann", "7", 1700000120 * SECOND),
]
COLUMNS = {
    "user": ["ann", "bob", "ann"],
    "item": ["007", "C#", "7"],
    "time": [1700000000, 1700000060, 1700000120],
}
BY_POSITION = {"source": 1, "target": "2", "time": 3, "graph": "bipartite"}
SAVED = {
    **{
        f"separator {mark!r}": LOG.replace(",", mark)
        for mark in (";", "\t", "|", "::", " ", "   ", ", ", " | ")
    },
    "windows": "\ufeff" + LOG.replace("\n", "\r\n"),
    "old mac": LOG.replace("\n", "\r"),
    "no last line end": LOG.rstrip(),
    "empty rows": "\n" + LOG.replace("\nbob", "\n\n  \n,,\nbob") + ",,\n\n",
    "title": "Sales, by day\n\n" + LOG,
    "padded title": "Sales,,\nExported,2024-01-05,\n" + LOG,
    "comments": "# made by a, b, c\n% more\n" + LOG.replace("\nbob", "\n# half way\nbob"),
    "header in a comment": "# " + LOG.replace(",", "\t"),
    "separator line": "sep=;\n" + LOG.replace(",", ";"),
    "shouted header": LOG.replace("user,item,time", "USER , Item ,TIME"),
    "header again": LOG.replace("\nbob", "\nuser,item,time\nbob"),
    "trailing separator": LOG.replace("0\n", "0,\n"),
    "quoted and padded": "".join('"' + line.replace(",", '", "') + '"\n' for line in LOG.splitlines()),
}


@pytest.mark.parametrize("form", SAVED)
def test_text_reads_the_same_however_it_was_saved(read, form):
    assert rows(read(SAVED[form], max_rejected=0)) == EVENTS


@pytest.mark.parametrize("separator", [",", " ", "::"])
def test_a_file_without_a_header_keeps_its_first_row(read, separator):
    assert rows(read(LOG.split("\n", 1)[1].replace(",", separator), **BY_POSITION)) == EVENTS


def test_a_first_row_that_starts_with_a_hash_is_an_event(read):
    assert rows(read("#news,ann,1\n#art,bob,2\n", **BY_POSITION), "source") == [("#news",), ("#art",)]


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("fe80::1,fe80::2,5", "fe80::1"),
        ("1 2 0,5 1,5", "1"),
        ("a b;c;5;1,5;2,5", "a b"),
        ("1,2,5,a|b|c", "1"),
    ],
)
def test_separators_inside_values_do_not_mislead(read, line, first):
    assert rows(read(f"{line}\n" * 2, **BY_POSITION), "source") == [(first,)] * 2


def test_a_bad_first_row_is_not_taken_for_a_header(read):
    with pytest.raises(InputError, match="line 1: ann,bob,soon"):
        read("ann,bob,soon\nann,cy,1\ncy,bob,2\n", **BY_POSITION)


def test_spaces_do_not_part_a_date_from_its_clock(read):
    assert rows(read("1 2 2024-01-31 09:30:00\n", **BY_POSITION), "time") == [(utc(2024, 1, 31, 9, 30),)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused_until_named(read, encoding):
    content = LOG.replace("ann", "zoë").encode(encoding)
    with pytest.raises(InputError, match="encoding="):
        read(content)
    assert rows(read(content, encoding=encoding))[0][0] == "zoë"


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        header, *lines = content.splitlines(keepends=True)
        for number, line in enumerate(lines):
            file.writestr(f"{number}.csv", header + line)
    return archive.getvalue()


PACKERS = {"GZ": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped}
PACKERS["zst"] = lambda content: pa.compress(content, "zstd", asbytes=True)


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files(read, suffix):
    packed = PACKERS[suffix](LOG.encode())
    assert rows(read(packed, f"log.csv.{suffix}")) == EVENTS
    with pytest.raises(InputError, match="Cannot read"):
        read(packed[:-12], f"cut.csv.{suffix}")


@pytest.mark.parametrize(("separator", "closing"), [(",", ""), ("\t", ""), ("\t", '"')])
def test_an_unclosed_quote_costs_one_row(read, separator, closing):
    lines = [f"u{number},i,{number},note" for number in range(300)]
    lines[5] = 'u5,i,5,"note'
    lines[60] += closing
    events = read("\n".join(["user,item,time,note", *lines]).replace(",", separator) + "\n")
    assert rows(events, "source") == [(f"u{number}",) for number in range(300) if number != 5]


def test_messages_count_lines_through_quoted_line_breaks(read):
    with pytest.raises(InputError, match=r"(?s)wrong number of columns.*line 6: c,d\n"):
        read('Title\nuser,item,time,note\na,b,1,"two\nlines"\n\nc,d\ne,f,3,\n')


def test_rows_wider_than_their_header_are_refused(read):
    with pytest.raises(InputError, match="names 3 columns in line 1, but its rows have 4"):
        read("user item time\n1 a b 5\n2 c d 6\n")


@given(
    notes=st.lists(st.text('ab ,;"\n#é', max_size=8).map(lambda note: f"x{note}"), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    block=st.sampled_from([100, 2**20]),
)
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, notes, separator, block):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        lines = [(f"u{number}", "i", number, note) for number, note in enumerate(["x"] * 12 + notes)]
        csv.writer(file, delimiter=separator).writerows([("user", "item", "time", "note"), *lines])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", block)
        assert read_events(path, max_rejected=0).table["note"].to_pylist()[12:] == notes


def test_jodie_layout(read):
    header = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"
    events = read(
        header + "0,0,0.0,0,0.5,1,2\n1,0,36.0,0,3,4,5\n", features="comma_separated_list_of_features"
    )
    assert (events.graph, rows(events, "source", "features")) == (
        "bipartite",
        [("0", [0.5, 1, 2]), ("1", [3, 4, 5])],
    )


def test_konect_snap_and_dgb_layouts(read):
    konect = read("% sym positive\n% 2 3 3\n1 2 1 50\n3 1 1 60\n", "out.tiny")
    snap = read("# Nodes: 3\n1 2 1082040961\n3 1 1082040999\n", graph="directed")
    dgb = read(",u,i,ts,label,idx\n0,1,2,0.0,0,1\n1,3,1,5.0,0,2\n", graph="directed")
    assert konect.graph == "undirected"
    for events in (konect, snap, dgb):
        assert rows(events, "source", "target") == [("1", "2"), ("3", "1")]


def test_json_lines_with_paths_and_a_list_of_events(read):
    sessions = [
        {
            "user": {"id": 2**63 + 1},
            "tags": [{"k": 1}, {"k": 2}],
            "hits": [{"sku": "a", "ts": 2}, {"sku": "b", "ts": 3}],
        },
        {"user": {"id": 5}, "hits": [{"sku": "c", "ts": 1, "shop": {"city": "Oslo"}}]},
    ]
    expected = [("5", "c", "Oslo"), (str(2**63 + 1), "a", ""), (str(2**63 + 1), "b", "")]
    for content in ("\n".join(map(json.dumps, sessions)), json.dumps(sessions, indent=1)):
        for settings in ({}, {"source": "user.id", "target": "hits.sku", "time": "ts"}):
            assert (
                rows(read(content, "log.json", **settings), "source", "target", "hits.shop.city") == expected
            )


def test_a_list_that_holds_no_events_does_not_repeat_them(read):
    assert len(read('{"user": 1, "item": 2, "time": 3, "tags": [{"k": 1}, {"k": 2}]}', "log.jsonl")) == 1


def test_a_broken_json_line_is_named(read):
    with pytest.raises(InputError, match=r"(?s)not a JSON object.*line 2"):
        read('{"user": 1, "item": 2, "time": 3}\n{"user": 1, "ite', "log.jsonl")


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for year, customer in ((2023, 17850.0), (2024, "17851")):
        sheet = book.create_sheet(str(year))
        for row in (["Sales"], [], [None, "Customer ID", "StockCode", "InvoiceDate"], []):
            sheet.append(row)
        sheet.append([None, customer, "007", datetime(year, 1, 31, 9, 30)])
    book.save(path := tmp_path / "log.xlsx")
    expected = [("17850", "007", utc(2023, 1, 31, 9, 30)), ("17851", "007", utc(2024, 1, 31, 9, 30))]
    assert rows(read_events(path)) == expected
    assert rows(read_events(path, sheet="2024")) == expected[1:]
    with pytest.raises(InputError, match="no sheet '2025'"):
        read_events(path, sheet="2025")


@pytest.mark.parametrize(
    "make",
    [
        pa.table,
        pl.DataFrame,
        pl.LazyFrame,
        lambda columns: pd.DataFrame(columns).astype({"user": "category", "time": float}),
        lambda columns: pd.DataFrame(columns).set_index("time"),
        lambda columns: pd.DataFrame(columns | {"item": ["007", "C#", 7]}),
        lambda columns: pa.table(columns).to_reader(),
        lambda columns: duckdb.connect().from_arrow(pa.table(columns)),
    ],
)
def test_tables_in_memory(make):
    assert rows(read_events(make(COLUMNS))) == EVENTS


def test_parquet_with_partitions_and_vectors(tmp_path):
    table = pa.table(COLUMNS | {"vector": [[1.0, 2.0]] * 3, "date": ["2023-11-14"] * 3})
    pq.write_to_dataset(table, tmp_path / "log", partition_cols=["date", "user"])
    events = read_events(tmp_path / "log", features=["vector"])
    assert rows(events) == EVENTS
    assert events.table["features"].to_pylist() == [[1, 2]] * 3


def test_duckdb_queries(tmp_path):
    with duckdb.connect(database := tmp_path / "shop.duckdb") as connection:
        connection.from_arrow(pa.table(COLUMNS)).create("clicks")
    assert rows(read_events(database, query="FROM clicks WHERE item <> 'C#'")) == EVENTS[::2]
    assert rows(read_events("SELECT 'ann' AS user, '007' AS item, 1700000000 AS time")) == EVENTS[:1]
    with pytest.raises(SettingsError, match="one SELECT"):
        read_events(database, query="DROP TABLE clicks")
    with pytest.raises(InputError, match="Cannot run the query"):
        read_events(database, query="FROM missing")


OVERSIZED = {
    "line of more than": ("log.csv", lambda: LOG + "x" * 9 * 2**20),
    "more than 4,096 columns": ("log.csv", lambda: ("1," * 5000 + "\n") * 2),
    "nests more than": ("log.jsonl", lambda: '{"a":' + "[" * 100_000),
    "200 times its size": (
        "log.csv.gz",
        lambda: gzip.compress(LOG.encode() + b"ann,7,1700000120\n" * 1_500_000),
    ),
}


@pytest.mark.parametrize("message", OVERSIZED)
def test_limits(read, message):
    name, content = OVERSIZED[message]
    with pytest.raises(InputError, match=message):
        read(content(), name)


@given(
    content=st.binary(max_size=40) | st.text('a1,;" \n{}[]:\0#.', max_size=40).map(str.encode),
    cut=st.integers(0, 70),
)
def test_damage_gives_events_or_a_message(tmp_path_factory, content, cut):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    path.write_bytes(LOG.encode()[:cut] + content + LOG.encode()[cut:])
    try:
        assert len(read_events(path, max_rejected=1, **BY_POSITION)) > 0
    except InputError as error:
        assert "log.csv" in str(error) or "--time-unit" in str(error)

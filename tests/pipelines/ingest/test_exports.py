"""Exports as real tools write them give the right events, or a message whose advice does."""

import csv
import json
import logging
import re
import shlex
import uuid
from datetime import datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.logs import rows, utc
from tidegraph.pipelines.errors import InputError, SettingsError
from tidegraph.pipelines.ingest import read_events, text
from tidegraph.pipelines.ingest.formats import tables

PAIRS = ("source", "target")


def advice(read, content, name="log.csv", **settings):
    """The first setting that the refusal names."""
    with pytest.raises(InputError) as refusal:
        read(content, name, **settings)
    named = re.findall(r"--set (\w+)=('[^']*'|\S+?(?=\.?(?:\s|$)))", str(refusal.value))
    return {named[0][0]: shlex.split(named[0][1])[0]}


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def sources(column, **others):
    table = pa.table({"user": column, "item": ["i"] * len(column), "time": range(len(column))} | others)
    return read_events(table).table["source"].to_pylist()


@pytest.mark.parametrize("form", ["json", "arrow", "json in a cell", "python in a cell"])
def test_a_list_of_ids_is_several_events(read, form):
    frame = pd.DataFrame({"from": ["a", "b", "c"], "to": [["b", "c"], [], ["[deleted]"]], "time": [1, 2, 3]})
    if form == "json":
        events = read(frame.to_json(orient="records", lines=True), "log.jsonl")
    elif form == "arrow":
        events = read_events(frame)
    else:
        events = read(
            frame.assign(to=frame["to"].map(json.dumps if "json" in form else str)).to_csv(index=False)
        )
    assert rows(events, *PAIRS) == [("a", "b"), ("a", "c"), ("c", "[deleted]")]


@pytest.mark.parametrize(
    ("several", "one"),
    [
        ("['1' '2']", "['3']"),  # NumPy's, as pandas saves a Parquet file's lists
        ("[ 1  2]", "[3]"),
        ("('1', '2')", "('3',)"),
        ("{'1', '2'}", "{'3'}"),
        ("['1', None, '2']", "[3.0]"),
    ],
)
def test_a_list_as_python_prints_it(read, several, one):
    content = f'user,item,time\na,"{several}",1\nb,"{one}",2\n'
    assert rows(read(content), *PAIRS) == [("a", "1"), ("a", "2"), ("b", "3")]


@pytest.mark.parametrize(
    "cells",
    [["[x, 'y, z']", "[w]"], ['{x,"y, z"}', "{w}"], ["x;y, z", "w;x", "y, z;w"], ["{x,'y, z',NULL}", "w"]],
)
def test_a_list_as_databases_print_it_is_asked_about(read, cells):
    content = pd.DataFrame({"user": "a", "item": cells, "time": 1}).to_csv(index=False)
    assert set(rows(read(content, **advice(read, content)), "target")) == {("x",), ("y, z",), ("w",)}


def test_a_list_of_objects_is_no_id(read):
    with pytest.raises(InputError, match="Name the key"):
        read("from,to,time\na,[{'mail': 'b'}],1\n")
    content = json_lines({"from": "a", "to": [{"mail": "b"}, {"mail": "c"}], "time": 1})
    with pytest.raises(InputError, match="Name the key"):
        read(content, "log.jsonl")
    assert len(read(content, "log.jsonl", target="to.mail", graph="directed")) == 2


@pytest.mark.parametrize("cell", ["b;c", "b;c;", "b | c", '"{b,c}"'])
def test_ids_joined_in_a_cell_are_asked_about(read, cell):
    content = f"from,to,time\nb,c,1\na,{cell},2\n"
    assert rows(read(content, **advice(read, content)), "target") == [("c",), ("b",), ("c",)]
    assert len(read(content, split="")) == 2


def test_an_id_with_a_comma_is_one_id(read):
    assert len(read('user,item,time\n"Lee, Ann",1,1\nLee,"1,200",2\nidp|7,200,3\n')) == 3


def test_an_event_id_keeps_all_products_of_its_order(read):
    order = {"id": "m1", "user": "a", "time": 1, "products": [{"sku": "x"}, {"sku": "y"}, {"sku": "x"}]}
    assert rows(read(json_lines(order, order), "log.jsonl", event_id="id"), "target") == [
        ("x",),
        ("y",),
        ("x",),
    ]
    flat = "id,user,item,time\n1,a,x,1\n1,a,y,2\n1,a,x,3\n"
    assert rows(read(flat, event_id="id"), "target") == [("x",), ("y",)]


VIEW = {"user": "a", "time": 1, "kind": "view", "properties": {"product_id": "x"}}
ORDER = {"user": "b", "time": 2, "kind": "order", "properties": {"products": [{"product_id": "y"}] * 2}}


def test_a_name_at_two_paths_means_both(read, caplog):
    content = json_lines(VIEW, ORDER)
    assert rows(read(content, "log.jsonl", target="product_id"), "target") == [("x",), ("y",), ("y",)]
    with pytest.raises(
        InputError, match=r"in properties\.product_id and in properties\.products\.product_id"
    ):
        read(content, "log.jsonl")
    with caplog.at_level(logging.INFO, "tidegraph"):
        assert len(read(content, "log.jsonl", target="properties.product_id")) == 1
    assert "Every row of these kinds was left out: 'order' (1 rows)" in caplog.text


@pytest.mark.parametrize("indent", [None, 2])
def test_records_inside_one_object(read, indent):
    orders = [{"user": name, "time": 1, "lines": [{"sku": "x"}, {"sku": "y"}]} for name in "ab"]
    content = json.dumps({"exported_by": "me", "data": {"orders": orders}}, indent=indent)
    events = read(content, "orders.json")
    assert rows(events, *PAIRS) == [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")]
    assert "exported_by" not in events.table.column_names
    assert len(read("\n".join(json.dumps(order, indent=indent) for order in orders), "orders.json")) == 4


@pytest.mark.parametrize(
    "marker", ["NULL", "null", "(not set)", "undefined", "None", "nan", "(NULL)", "<nil>", "(blank)"]
)
def test_null_markers_are_not_nodes(marker):
    assert sources(["ann", marker, "Nan"]) == ["ann", "Nan"]


def test_a_row_without_a_time_is_bad_though_it_is_anonymous(read):
    with pytest.raises(InputError, match="1 × unreadable time"):
        read("user,item,time\na,x,1\nb,,\n")


def test_an_orders_later_lines_take_its_customer_but_a_guest_takes_nobodys(read, monkeypatch):
    content = "user,item,time,type\n" + "a,x,1,buy\n,y,,\n,z,,\n,x,2,buy\n,y,,\n" * 3
    monkeypatch.setattr(text, "BLOCK", 40)
    for settings in (advice(read, content), {"fill_down": "user,time,type"}):
        assert rows(read(content, **settings), "source", "kind") == [("a", "buy")] * 9


def test_filling_down_a_typed_table(monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_CELLS", 6)
    table = pa.table({"user": [7, None, None], "item": ["x", "y", "z"], "time": [1, None, None]})
    assert rows(read_events(table, fill_down=True), "source") == [("7",)] * 3


def test_partition_values_are_decoded(tmp_path):
    table = pa.table({"user": ["a@b c/d", None], "item": ["x", "y"], "time": [1, 2]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["user"])
    assert rows(read_events(tmp_path), "source") == [("a@b c/d",)]


@pytest.mark.parametrize("int96", [True, False])
def test_int96_times_are_utc(tmp_path, int96):
    table = pa.table({"user": ["a"], "item": ["x"], "time": [datetime(2024, 1, 31, 9)]})
    pq.write_table(table, tmp_path / "log.parquet", use_deprecated_int96_timestamps=int96)
    assert rows(read_events(tmp_path, timezone="Europe/Berlin"), "time") == [(utc(2024, 1, 31, 8 + int96),)]


@given(st.lists(st.integers(0, 10**27), min_size=1, max_size=5), st.integers(0, 10), st.booleans())
def test_decimal_ids_are_their_digits_at_any_scale(numbers, scale, beside_a_list):
    column = pa.array(map(Decimal, [0, *numbers]), pa.decimal128(38, scale))
    others = {"tags": [[1]] * len(column)} if beside_a_list else {}
    assert sources(column, **others) == list(map(str, [0, *numbers]))


def test_a_binary_id_does_not_depend_on_its_neighbours():
    ids = [b"ann", b"\x00\x01", b"\xff\xfe"]
    assert sources(ids) == [sources([each])[0] for each in ids] == ["ann", "0001", "fffe"]
    assert sources(pa.array([uuid.UUID(int=5).bytes], pa.uuid())) == [str(uuid.UUID(int=5))]


def test_float32_ids_are_exact_or_refused():
    assert sources(pa.array([2**24 - 1, None], pa.float32())) == ["16777215"]
    with pytest.raises(InputError, match="rounded"):
        sources(pa.array([5.0, 2.0**24 + 1], pa.float32()))


ODD = [
    pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval()),
    pa.array([2**62] * 2, pa.duration("s")),
    pa.array([2**62] * 2, pa.timestamp("us", "UTC")),
    pa.array([[2**62]] * 2, pa.list_(pa.timestamp("us"))),
    pa.array([{"a": b"\xff"}] * 2, pa.map_(pa.string(), pa.binary())),
    pa.array([1] * 2, pa.time32("s")),
    pa.array([{}] * 2, pa.struct([])),
    pa.array([1.5] * 2, pa.float16()),
    pa.nulls(2),
]


@pytest.mark.parametrize("column", ODD, ids=lambda column: str(column.type))
def test_an_unused_column_of_an_odd_type_does_no_harm(column):
    assert sources(["ann", ""], odd=column) == ["ann"]


def test_a_polars_frame_with_an_anonymous_row():
    assert len(read_events(pl.DataFrame({"user": ["a", None], "item": "x", "time": 1}))) == 1


@given(
    notes=st.lists(
        st.lists(st.sampled_from(['"', ",", "\n", "\\", "u,i,5,x\n", " ", "# a"])).map("".join), min_size=1
    ),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_valid_rfc_4180_is_always_read(tmp_path_factory, notes, quoting):
    path, notes = tmp_path_factory.mktemp("log") / "log.csv", [f"x{note}" for note in notes]
    with path.open("w", newline="") as file:
        lines = [("u", "i", number, note) for number, note in enumerate(notes)]
        csv.writer(file, quoting=quoting).writerows([("user", "item", "time", "note"), *lines])
    assert read_events(path, max_rejected=0).table["note"].to_pylist() == notes


def test_a_long_quoted_value_is_read_and_rows_inside_one_are_named(read, caplog):
    note = "u,i,5," + "\nu,i,5,".join(["x" * 100] * 2000)
    with caplog.at_level(logging.INFO, "tidegraph"):
        assert rows(read(f'user,item,time,note\na,b,1,"{note}"\n'), "note") == [(note,)]
    assert "line 2" in caplog.text and "look like rows" in caplog.text


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ('user,item,time\na,"12\\" pan",1\na,C:\\temp,2\n\\N,x,3\n', '12" pan'),
        ("user|item|time\na|x\\|y|1\na|C:\\temp|2\na|\\N|3\n", "x|y"),
        ('user\titem\ttime\na\t"Heroes\t1\na\tC:\\temp\t2\n', '"Heroes'),
    ],
)
def test_other_quoting_is_asked_about(read, content, target):
    assert rows(read(content, **advice(read, content)), "target") == [(target,), ("C:\\temp",)]


@pytest.mark.parametrize(
    "content",
    [
        " user | item | time\n------+------+------\n a    | x    |    1\n(1 row)\n\n",
        "user item time\n---- ---- ----\na    x    1\n\n(1 rows affected)\n",
        "user,item,time\n----,----,----\na,x,1\n\n(1 rows affected)\n",
        "+------+------+------+\n| user | item | time |\n+------+------+------+\n| a    | x    |    1 |\n"
        "+------+------+------+\n1 row in set (0.00 sec)\n",
    ],
)
def test_what_database_shells_print_around_their_rows(read, content):
    assert rows(read(content), *PAIRS) == [("a", "x")]


@pytest.mark.parametrize(
    "times",
    [
        ["24/01/31 09:30", "24/02/01 09:30"],
        ["24.01.31 09:30:00", "24.02.01 09:30:00"],
        [240131] * 10,
    ],
)
def test_a_date_that_could_be_year_first_is_asked_about(read, times):
    content = "user,item,time\n" + "".join(f"a,x,{time}\n" for time in times)
    events = read(content, **advice(read, content))
    assert events.clock.written(events.table["time"][0].as_py()).startswith("2024-01-31")


@pytest.mark.parametrize("time_format", ["%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y"])
def test_digits_that_spell_dates_are_asked_about_though_they_lost_a_zero(read, time_format):
    days = pd.date_range("2024-01-25", "2024-12-05")
    content = "user,item,time\n" + "".join(f"a,x,{int(day)}\n" for day in days.strftime(time_format))
    assert advice(read, content) == {"time_format": time_format}
    assert read(content, time_format=time_format).table["time"].to_pylist() == [day.value for day in days]


def test_a_sheets_numbers_may_be_text_with_decimal_commas(tmp_path):
    frame = pd.DataFrame(
        {"user": "a", "item": "17.850", "time": [1, 2, 3], "price": ["1.200,5", "1.218", 1.125]}
    )
    frame.to_excel(tmp_path / "log.xlsx", index=False)
    events = read_events(tmp_path / "log.xlsx", features="price")
    assert rows(events, "target", "features") == [("17850", [price]) for price in (1200.5, 1218, 1.125)]


def test_a_display_name_has_no_padding(read, tmp_path):
    (tmp_path / "items.csv").write_text("item, name\nx, Green tea \n")
    assert read("user,item,time\na,x,1\n", nodes=tmp_path / "items.csv").nodes["name"].to_pylist() == [
        "Green tea"
    ]


def test_a_partition_may_hold_the_third_column(read, tmp_path):
    (tmp_path / "date=2024-03-04").mkdir()
    (tmp_path / "date=2024-03-04" / "part-0.csv").write_text("user,item\na,x\n")
    assert rows(read_events(tmp_path), *PAIRS, "time") == [("a", "x", utc(2024, 3, 4))]


def test_no_order_is_advised_for_a_log_that_has_both(read):
    with pytest.raises(InputError, match="Export the dates") as refusal:
        read("user,item,time\na,x,13/02/2024\na,x,02/13/2024\n")
    assert "day_first" not in str(refusal.value)


@pytest.mark.parametrize(
    ("written", "time_format"),
    [("2024|31|01 10h30", "%Y|%d|%m %Hh%M"), ("31 01 24 11:30:00.0 +0200", "%d %m %y %H:%M:%S.%f %z")],
)
def test_a_named_time_format(written, time_format):
    frame = pd.DataFrame({"user": ["a"], "item": "x", "time": written})
    events = read_events(frame, time_format=time_format, timezone="Europe/Berlin")
    assert rows(events, "time") == [(utc(2024, 1, 31, 9, 30),)]
    for unusable in ("%Y %Q", "%d %m %H:%M"):
        with pytest.raises(SettingsError, match="time_format"):
            read_events(frame, time_format=unusable)


@pytest.mark.parametrize(
    ("times", "settings"),
    [
        ([20240131, 20240201], {}),
        ([45322, 45323], {"time_unit": "excel"}),
        (["31/01/2024", "01/02/2024"], {}),
        ([240131, 240201], {"time_format": "%y%m%d"}),
        ([1706659200000, 1706745600000], {}),
    ],
)
def test_split_reads_its_time_as_the_log_writes_them(times, settings):
    events = read_events(pd.DataFrame({"user": "a", "item": "x", "time": times}), **settings)
    for time in (times[1], str(times[1]), "2024-02-01", datetime(2024, 2, 1)):
        assert list(map(len, events.split(time))) == [1, 1]


def test_split_guesses_no_order_of_day_and_month():
    events = read_events(pd.DataFrame({"user": "a", "item": "x", "time": ["2024-01-31"]}))
    with pytest.raises(InputError, match="Cannot read the time"):
        events.split("01/02/2024")


def write_files(folder, files):
    for name, times in files.items():
        (folder / name).write_text("user,item,time\n" + "".join(f"a,x,{time}\n" for time in times))


@pytest.mark.parametrize(
    ("names", "events"),
    [
        (["part-00000-ab-c000.csv", "part-00001-ab-c000.csv"], 2),
        (["part-00000-tid-9-ab-17-1-c000.csv", "part-00001-tid-9-ab-18-1-c000.csv"], 2),
        (["0000_part_00", "0001_part_00"], 2),
        (["out-000000000000.csv", "out-000000000001.csv"], 2),
        (["part-00000-ab-c000.csv", "part-00001-ab-c000.csv", "part-00000-cd-c000.csv"], 2),
        (["monday.csv", "copy.csv"], 1),
    ],
)
def test_the_parts_of_one_export_are_one_file(tmp_path, names, events):
    write_files(tmp_path, {name: [1] for name in names})
    (tmp_path / "manifest").write_text('{\n  "entries": []\n}')
    assert len(read_events([tmp_path, tmp_path / names[0]])) == events


def test_files_that_may_be_parts_are_asked_about(tmp_path):
    write_files(tmp_path, {"a.csv": [0, 1, 2, 3, 5, 7, 9], "b.csv": [0, 1, 2, 4, 6, 8, 9]})
    with pytest.raises(InputError, match=r"4 of the 7 rows in .*b\.csv.*one_export=true"):
        read_events(tmp_path)
    assert [len(read_events(tmp_path, one_export=answer)) for answer in (True, False)] == [14, 10]


@given(st.lists(st.integers(0, 8), min_size=2, max_size=30).map(sorted), st.data())
def test_windows_of_one_log_are_never_asked_about(tmp_path_factory, times, data):
    folder, ends = tmp_path_factory.mktemp("logs"), st.integers(0, len(times) - 1)
    windows = [sorted(data.draw(st.tuples(ends, ends))) for _ in range(2)]
    for number, (first, last) in enumerate(windows):
        lines = [
            f"u{row},x,{times[row]}\n"
            for row in range(first, last + 1)
            if times[first] < times[last] or not number
        ]
        (folder / f"{number}.csv").write_text("user,item,time\n" + "".join(lines))
    found = rows(read_events(folder), "source")
    assert len(found) == len(set(found))

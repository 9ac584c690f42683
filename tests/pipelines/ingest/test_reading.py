import subprocess
import sys
import tomllib

import pandas as pd
import pytest

from tests.logs import rows
from tidegraph.pipelines.errors import InputError, SettingsError
from tidegraph.pipelines.ingest import LogSettings, config_text, read_events, select


def sources(ids, **settings):
    frame = pd.DataFrame({"user": ids, "item": "i", "time": range(len(ids))})
    return read_events(frame, **settings).table["source"].to_pylist()


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        (
            ["17850.0", "17850", "007", "NA", "", "17,850", "17850,0"],
            ["17850", "17850", "007", "17850", "17850"],
        ),
        ([17850.0, None, 1e12], ["17850", "1000000000000"]),
        (["1.0", "1.1", "1.10", "1"], ["1.0", "1.1", "1.10", "1"]),
        (["NA", "null", "DE", "\\N"], ["NA", "DE"]),
        ([" zoe\u0308 ", "=1+1", "'; DROP TABLE"], ["zoë", "=1+1", "'; DROP TABLE"]),
    ],
)
def test_ids(written, ids):
    assert sources(written) == ids


def test_whole_numbers_are_judged_over_the_whole_log():
    assert sources(["1.0"] * 2500 + ["1.5"] * 100)[0] == "1.0"


def test_named_anonymous_ids_are_set_aside():
    assert sources(["ann", "guest", "guest"], anonymous="guest") == ["ann"]


@pytest.mark.parametrize("ids", [["1.23457E+15"], [2.0**60]])
def test_ids_that_lost_digits_are_refused(ids):
    with pytest.raises(InputError, match="export them as text"):
        sources(ids)


def test_events_are_in_order_of_time_and_then_of_arrival(read):
    events = read("user,item,time\n" + "".join(f"u{number},i,{1 - number % 2}\n" for number in range(40)))
    assert events.table["source"].to_pylist() == [
        f"u{number}" for number in [*range(1, 40, 2), *range(0, 40, 2)]
    ]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("a,b,c\n1,2,3\n", {}, r"--source COLUMN --target COLUMN --time COLUMN.*\n  a,b,c\n  1,2,3"),
        ("session_id,user_id,item,time\n1,2,3,4\n", {}, "could be session_id or user_id. Add --source"),
        ("source,target,time\n1,2,3\n", {}, "--graph bipartite"),
        ("user,item,time\n1,2,3\n", {"time": "when"}, "no column 'when' for --time"),
        ("user,item,time\n1,2,3\n", {"time": 4}, "no column 4"),
        ("user,item,time\n1,2,3\n", {"features": "price"}, "no column 'price'"),
        ("user,item,time\n1,2,3\n", {"source": 1, "target": 1}, "three different columns"),
        ("user,item,time\n1,2,3\n", {"timezone": "Mars"}, "name a zone"),
        ("user,item,time\n", {}, "no usable row"),
        ("user,item,time\n,2,3\n", {}, "no usable row"),
        ("", {}, "no usable row"),
    ],
)
def test_what_is_unsettled_stops_with_the_fix(read, content, settings, message):
    with pytest.raises((InputError, SettingsError), match=message):
        read(content, **settings)


def test_more_than_one_percent_of_bad_rows_stops_but_anonymous_ones_do_not(read):
    good, anonymous, bad = "u,i,5\n", ",i,5\n", "u,i,soon\n"
    assert len(read("user,item,time\n" + good * 50 + anonymous * 49 + bad)) == 50
    with pytest.raises(InputError, match="2 of 100 rows are bad"):
        read("user,item,time\n" + good * 98 + bad * 2)


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1.234,5", "2,25", "1.200", "-3"], [1234.5, 2.25, 1200, -3]),
        (["1,234.5", "2.25", "1.200", "1,200"], [1234.5, 2.25, 1.2, 1200]),
        (["1\u00a0234,5", "true", "1e2"], [1234.5, 1, 100]),
    ],
)
def test_features_follow_the_decimal_mark_of_their_file(read, written, values):
    events = read("user;item;time;price\n" + "".join(f"u;i;1;{text}\n" for text in written), features="price")
    assert [vector[0] for vector in events.table["features"].to_pylist()] == pytest.approx(values)


@pytest.mark.parametrize("written", ["nan", "inf", "1e39", "", "cheap", "1,234", "1.234"])
def test_features_must_be_finite_and_unambiguous(read, written):
    with pytest.raises(InputError, match=r"(?s)not a finite number.*line 3"):
        read(f"user;item;time;price\nu;i;1;2\nu;i;2;{written}\n", features="price")


def test_a_node_table_lists_no_row_for_nobody_and_no_rounded_id(read, tmp_path):
    (nodes := tmp_path / "items.csv").write_text("item,title\n-,text\n1,Heat\nNA,x\n#N/A,y\n0,Unknown\n")
    assert read("user,item,time\n1,1,1\n", nodes=nodes, anonymous="0").nodes["node"].to_pylist() == ["1"]
    nodes.write_text("item,title\n1,Heat\n1.23457E+15,Up\n")
    with pytest.raises(InputError, match=r"Line 3 .* rounded"):
        read("user,item,time\n1,1,1\n", nodes=nodes)


def test_node_table(read, tmp_path):
    (nodes := tmp_path / "items.csv").write_text("item,title,year\n1.0,Heat,1995\n2,Up,2009\n")
    events = read("user,item,time\n1,1,1\n", nodes=nodes, node_features="year")
    own = {"column.item": "1.0", "column.title": "Heat", "column.year": "1995"}
    assert (
        events.nodes.to_pylist()[0]
        == {"node": "1", "side": "target", "name": "Heat", "features": [1995]} | own
    )
    for table, message in (("id,name\n1,Heat\n", "which side"), ("item,name\n1,a\n1,b\n", "more than once")):
        nodes.write_text(table)
        with pytest.raises(InputError, match=message):
            read("user,item,time\n1,1,1\n", nodes=nodes)


SHOP = """Customer ID,StockCode,InvoiceDate,Quantity,Unit Price,source,type,paid
1,007,2024-01-01,10,9,web,view,true
2,7,2024-01-02,-1,2.5,app,order,false
3,POST,2024-01-03,2,10,,order,true
4,85123A,2024-01-04,n/a,4.5,web,view,false
"""


@pytest.fixture
def shop(read):
    return read(SHOP, source="Customer ID")


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("Quantity > 0 AND StockCode <> 'POST'", "1"),
        ("quantity BETWEEN -1 AND 2", "23"),
        ('"Unit Price" = 5 OR "Unit Price" IN (9, 10)', "13"),
        ('Quantity * "Unit Price" >= 20', "13"),
        ('Quantity > "Unit Price"', "1"),
        ("coalesce(Quantity, 0) < 1", "24"),
        ("StockCode = 7", "2"),
        ("StockCode NOT IN (7)", "134"),
        ("length(StockCode) > 3 AND StockCode LIKE '8%'", "4"),
        ('"Customer ID" > 2', "34"),
        ("source <> 1", "124"),
        ("source = 'web'", "14"),
        ("source IS NULL", "3"),
        ("kind = 'order' AND type = 'order'", "23"),
        ("paid", "13"),
        ("NOT paid AND paid = false", "24"),
        ("InvoiceDate >= '2024-01-03'", "34"),
        ("InvoiceDate - INTERVAL 1 DAY < DATE '2024-01-02' -- early", "12"),
        ("dayofweek(time) = 1 OR time > 1704326399", "14"),
    ],
)
def test_conditions_treat_every_part_of_a_log_alike(shop, condition, kept):
    assert "".join(select(shop, condition, None).table["source"].to_pylist()) == kept
    goals = [select(shop[row : row + 1], None, condition).table["goal"][0].as_py() for row in range(4)]
    assert goals == [source in kept for source in "1234"]


def test_conditions_are_recorded_and_applied_once(shop):
    chosen = select(shop, "Quantity > 0", "type = 'order'")
    assert (chosen.where, chosen.goal, rows(chosen, "goal")) == (
        "Quantity > 0",
        "type = 'order'",
        [(False,), (True,)],
    )
    assert select(chosen, "Quantity > 0", "type = 'order'") is chosen
    assert select(chosen, None, None) is chosen
    assert rows(select(chosen, None, "type = 'view'"), "goal") == [(True,), (False,)]


@pytest.mark.parametrize(
    "condition",
    [
        "Amount > 0",
        "Quantity >",
        "true; SELECT 1",
        "true FROM 'log.csv'",
        "true, false",
        "EXISTS (FROM read_text('log.csv'))",
        "count(*) OVER () > 1",
        "count(*) > 1",
        "StockCode",
    ],
)
def test_bad_conditions(shop, condition):
    with pytest.raises(SettingsError, match="Cannot apply the condition"):
        select(shop, condition, None)


def test_the_settings_file_reads_the_log_again(tmp_path):
    (path := tmp_path / 'a "b".csv').write_text("user,item,time,price\n1,2,1700000000000,3\n")
    text = config_text([path], LogSettings(features=[4]))
    settings = tomllib.loads(text)
    assert settings == {
        "logs": [str(path)],
        **{"source": "user", "target": "item", "time": "time", "graph": "bipartite"},
        **{"features": ["price"], "time_unit": "ms"},
    }
    assert len(read_events(settings.pop("logs"), **settings)) == 1
    assert all(f"{name} = " in text for name in LogSettings.model_fields)


def test_settings_import_nothing_heavy():
    code = "import sys, tidegraph.pipelines.ingest; print({'duckdb', 'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

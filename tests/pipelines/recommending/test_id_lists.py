import pytest

import tidegraph
from tests.support import events_of
from tidegraph import InputError
from tidegraph.pipelines.recommending.id_lists import read_ids

TARGETS = ["528", "17850", "7", "007", "POST", "café"]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ('"POST",,\r\n\r\n 85123A ;\r\n"a, ""b"""\r\n', ("POST", "85123A", 'a, "b"')),
        ("StockCode\n17850.0\n007\n", ("StockCode", "17850.0", "007")),
        ("1.0\nbeta\n", ("1.0", "beta")),
        ('cafe\u0301\n12" record\n', ("cafe\u0301", '12" record')),
    ],
)
def test_a_list_reads_as_people_save_it(text, ids, tmp_path):
    (tmp_path / "list.csv").write_text(text, "utf-8-sig")
    assert read_ids(tmp_path / "list.csv") == ids


@pytest.mark.parametrize(
    "content", [b"POST;Postage\n", b"POST\tPostage\n", "POST\n".encode("utf-16-le"), b"caf\xe9\n"]
)
def test_anything_but_one_id_a_line_is_refused(content, tmp_path):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(InputError, match="one id a line"):
        read_ids(tmp_path / "list.csv")


def test_an_id_that_a_spreadsheet_rounded_is_refused(tmp_path):
    (tmp_path / "list.csv").write_text("528\n\n1.23457E+15\n")
    with pytest.raises(InputError, match=r"Line 3 .* lost digits"):
        read_ids(tmp_path / "list.csv")


def fit(**settings):
    rows = [(step % 5, TARGETS[step % 6], step) for step in range(60)]
    return tidegraph.fit(events_of(rows, "bipartite"), "jodie", pair_history=False, epochs=1, **settings)


def blocked(model):
    return set(TARGETS) - set(model.recommend("0")["target"].to_pylist())


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (["528.0", " 17,850"], {"528", "17850"}),
        ([528.0, 7], {"528", "7"}),
        ('528.0\nPOST\n"17.850,00"\n007\ncafe\u0301\n', {"528", "POST", "17850", "007", "café"}),
    ],
)
def test_a_list_blocks_in_any_spelling(block, expected, tmp_path):
    if isinstance(block, str):
        (tmp_path / "block.txt").write_text(block, "utf-8")
        block = tmp_path / "block.txt"
    fit(block=block).save(tmp_path / "model")
    assert blocked(tidegraph.load(tmp_path / "model")) == expected


def test_a_list_holds_for_later_ids_and_keeps_no_spelling_of_a_forgotten_one():
    model = fit(block=["528.0", "528", "99.0", "POST"])
    assert blocked(model) == {"528", "POST"}
    model.observe(events_of([(0, 99, 60), (0, 100, 61)], "bipartite"))
    assert {"99", "100"} & set(model.recommend("0")["target"].to_pylist()) == {"100"}
    model.forget(528)
    assert model.eligibility.block == ("99.0", "POST")

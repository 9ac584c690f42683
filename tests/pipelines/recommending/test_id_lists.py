import pytest

from tidegraph import InputError
from tidegraph.pipelines.recommending.id_lists import read_ids


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ('"POST",,\r\n\r\n 85123A ;\r\n"a, ""b"""\r\n', ("POST", "85123A", 'a, "b"')),
        ("StockCode\n17850.0\n007\n", ("StockCode", "17850", "007")),
        ("1.0\nbeta\n", ("1.0", "beta")),
        ('cafe\u0301\n12" record\n', ("café", '12" record')),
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

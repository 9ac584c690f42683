import pandas as pd
import pytest
from pandera.pyarrow import Check, Column, DataFrameSchema

from tests.logs import rows
from tidegraph.pipelines.errors import InputError, SettingsError

LOG = "user,item,time,Unit Price,shop\na,x,1,2.5,Oslo\nb,x,2,-1,Oslo\nc,x,3,,Oslo\nd,x,4,3,Mars\n"
CHECKS = """
from pandera.pyarrow import Check, Column, DataFrameSchema

events = DataFrameSchema({"unit_price": Column(float, Check.gt(0)), "shop": Column(str, Check.isin(["Oslo"]))})
"""


def test_rows_that_fail_a_teams_checks_are_bad(read, tmp_path):
    (path := tmp_path / "checks.py").write_text(CHECKS)
    with pytest.raises(InputError, match=r"(?s)3 of 4 rows.*unit_price fails greater_than\(0\).*line 3"):
        read(LOG, checks=f"{path}:events")
    assert rows(read(LOG, checks=f"{path}:events", max_rejected=1), "source") == [("a",)]


def test_a_check_of_the_whole_table_stops_the_ingest(read):
    with pytest.raises(InputError, match="colour"):
        read(LOG, checks=DataFrameSchema({"colour": Column(str)}))


def test_checks_of_the_node_table_name_the_line(read):
    nodes = pd.DataFrame({"item": ["x", "y"], "stock": [1, -1]})
    with pytest.raises(InputError, match=r"Line 2 .* stock fails"):
        read(LOG, nodes=nodes, node_checks=DataFrameSchema({"stock": Column(int, Check.ge(0))}))


@pytest.mark.parametrize("checks", ["missing.py:events", "json:loads", "events"])
def test_checks_that_are_no_schema_are_refused(read, checks):
    with pytest.raises(SettingsError, match="Cannot use the checks"):
        read(LOG, checks=checks)

import re
import shutil

import pyarrow.parquet as pq
import pytest

from tests.services import contents, rows, write_part
from tidegraph import flows
from tidegraph.storage.registry import Registry
from tidegraph.storage.tracking import Tracker


def files_that_hold(folder, text):
    def readable(path, content):
        return str(pq.ParquetFile(path).read().to_pydict()).encode() if path.suffix == ".parquet" else content

    whole = re.compile(re.escape(text).encode() + rb"(?!\d)")
    return [path for path, content in contents(folder).items() if whole.search(readable(path, content))]


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_forgotten_node_is_gone_from_every_file_and_stays_out(workspace, first_run, cli, side):
    place = ["--workspace", workspace.path, "--json"]
    query = (
        f"SELECT {side}, count(*) FROM events WHERE {side} LIKE '%-%' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1"
    )
    [(node, count)] = rows(workspace, query)

    result = cli("forget", node, *place)
    assert (result["side"], result["events"], result["champion"], result["older_versions"]) == (
        side,
        count,
        2,
        [1],
    )
    assert {path.relative_to(workspace.path).parts[0] for path in files_that_hold(workspace.path, node)} == {
        "mlflow"
    }

    cli("report", first_run.result["run_id"], *place)
    assert {path.parts[-5] for path in files_that_hold(workspace.path, node)} == {"model"}  # version 1 alone

    cli("promote", 1, *place)
    assert not files_that_hold(workspace.releases, node)  # a rollback does not bring it back

    assert cli("forget", node, "--delete-versions", *place)["older_versions"] == [1]
    assert set(Registry(Tracker(workspace)).versions()) == {2, 3}
    assert cli("ingest", shutil.copy(first_run.log, "again.csv"), *place)["added"] == 0
    assert not files_that_hold(workspace.path, node)
    assert {path.name for path in (workspace.reports / first_run.result["run_id"]).iterdir()} == {
        "report.html",
        "clusters.html",
    }


def test_forgetting_needs_no_block_file_and_cleans_older_reports(workspace, team_prefect, cli, tmp_path):
    (block := tmp_path / "block.txt").write_text("item-1")
    flows.run(write_part(tmp_path / "item-2.csv", 1), workspace.path, block=str(block), retrain_after="99%")
    block.unlink()
    assert len(files_that_hold(workspace.reports, "item-2")) == 3
    cli("forget", "item-2", "--workspace", workspace.path)
    assert not files_that_hold(workspace.reports, "item-2") + files_that_hold(workspace.releases, "item-2")
    assert not rows(workspace, "FROM recommendations WHERE target = 'item-1'")


def test_a_mistyped_id_is_no_success(workspace, cli):
    place, before = ["--workspace", workspace.path], contents(workspace.events)
    assert "nothing was erased" in cli("forget", "USER-1", *place, code=2)
    assert contents(workspace.events) == before
    assert cli("forget", "USER-1", "--unseen", *place, "--json")["events"] == 0


def test_an_unknown_version_is_refused(workspace, cli):
    assert "no version 9. Its versions are: 1" in cli("promote", 9, "--workspace", workspace.path, code=2)

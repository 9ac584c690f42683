"""From a database and back."""

import json
from pathlib import Path

import fsspec
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.postgres import PASSWORD
from tests.services import FIRST_EVENTS, LATER_EVENTS, contents, free_port, rows, write_part

pytestmark = pytest.mark.usefixtures("team_prefect", "no_waiting")
GONE = "user-1"


def test_three_nights_from_postgres_to_postgres(workspace, postgres, cli, tmp_path, monkeypatch):
    def night(part, *flags):
        postgres.append("clicks", pyarrow.csv.read_csv(write_part(tmp_path / "part.csv", part)))
        result = cli("run", postgres.url, *flags, *place)
        published = "SELECT source, rank, target, run_id FROM recommendations ORDER BY 1, 2"
        assert postgres.rows(published) == rows(workspace, published)
        return result

    def copies_holding_the_id():
        tables = [
            postgres.rows(f"SELECT * FROM {name}")
            for (name,) in postgres.rows("SELECT name FROM tidegraph_release")
        ]
        tables += [pq.read_table(path).to_pylist() for path in Path("bi").rglob("*.parquet")]
        return sum(repr(GONE) in str(table) for table in tables)

    place = ["--workspace", workspace.path, "--json"]
    monkeypatch.setenv("WAREHOUSE", postgres.url)
    postgres.append("clicks", pyarrow.csv.read_csv(write_part(tmp_path / "part.csv", 0)))
    flags = [
        "query=SELECT * FROM clicks",
        "publish_to=env:WAREHOUSE",
        "publish_to=bi",
        "clustering=false",
        "retrain_after=999d",
    ]
    assert night(1, *(f"--set={flag}" for flag in flags))["events"] == FIRST_EVENTS + LATER_EVENTS

    postgres.run(
        """INSERT INTO clicks ("user", item, time) SELECT 'late', 'item-1', max(time) - interval '2 days' FROM clicks"""
    )
    second = night(2)
    assert second["added"] == LATER_EVENTS + 1 and second["duplicates"] < FIRST_EVENTS / 2
    assert postgres.rows("SELECT count(*) FROM recommendations WHERE source = 'late'") == [(10,)]

    assert copies_holding_the_id() and len(cli("forget", GONE, *place)["copies"]) == 2
    assert not copies_holding_the_id()
    postgres.run(
        f"""INSERT INTO clicks ("user", item, time) SELECT '{GONE}', 'item-1', max(time) FROM clicks"""
    )
    assert night(3)["rejected"] and not copies_holding_the_id()
    assert not any(PASSWORD.encode() in content for content in contents(workspace.path).values())


def test_a_copy_that_fails_is_exit_1_and_catches_up_without_a_stored_password(
    workspace, postgres, cli, monkeypatch
):
    place, down = ["--workspace", workspace.path], f"postgresql://ann:{PASSWORD}@127.0.0.1:{free_port()}/bi"
    said = cli("run", f"--set=publish_to={down}", "--set=publish_to=bi", *place, code=1)
    assert "not every copy" in said and PASSWORD not in said
    assert (Path("bi") / json.loads(Path("bi/current.json").read_text())["folder"] / "runs.parquet").exists()
    assert not cli("run", f"--set=publish_to={postgres.url}", *place, "--json")["published"]
    assert not any(PASSWORD.encode() in content for content in contents(workspace.path).values())

    assert "no password" in cli("forget", GONE, *place, code=1)
    Path("tidegraph.toml").write_text(f'publish_to = "{postgres.url}"')
    assert cli("forget", GONE, *place, "--json")["abandoned_copies"] == [str(Path("bi").absolute())]
    assert not postgres.rows(f"SELECT * FROM nodes WHERE node = '{GONE}'")


def test_outputs_take_urls_and_workspaces_do_not(first_run, cli):
    place, files = ["--workspace", first_run.workspace.path], fsspec.filesystem("memory")
    assert (
        cli("sql", "SELECT 1 AS one", "--output", "memory://bi/one.csv", *place)
        == "Wrote memory://bi/one.csv.\n"
    )
    assert files.cat("bi/one.csv") == b"one\n1\n"
    assert files.exists(cli("report", "--output", "memory://bi/pages", *place, "--json")["report"])
    assert "Cannot write" in cli("recommend", "--output", "nosuch://bi/all.csv", *place, code=2)
    assert "not a URL" in cli("ingest", first_run.log, "--workspace", "s3://bi/workspace", code=2)
    assert "not a URL" in cli("example", "s3://bi/example.csv", code=2)
    assert not list(Path().iterdir())

import csv
import io
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.services import FIRST_EVENTS, LATER_EVENTS, ODD_USERS, contents, rows, write_part
from tidegraph.cli.output import show_rows
from tidegraph.pipelines.duck import connect

SHORT = "user,item,time\na,x,2024-01-01\nb,y,2024-01-02\n"
MISTAKES = [
    (["missing.csv"], "missing.csv"),
    (["log.csv", "--source=customer"], "customer"),
    (["log.csv", "--set=epocs=1"], "Did you mean 'epochs'"),
    (["log.csv", "--set=epochs"], "KEY=VALUE"),
    (["log.csv", "--set=max_silence=soon"], "max_silence"),
    (["log.csv", "--model=gnn"], "Unknown model"),
    (["log.csv", "--where=price > 0"], "price"),
    (["log.csv", "--clusters=100000"], "100"),
    (["log.csv", "--set=block=missing.txt"], "missing.txt"),
    (["log.csv", "--config=missing.toml"], "missing.toml"),
    (["env:NO_SUCH_VARIABLE"], "NO_SUCH_VARIABLE"),
    (["times.csv"], "time"),
    (["log.csv", "--goal=true", "--goal=false"], "given twice"),
    (["log.csv", "--set=retrain_after=often"], "retrain_after"),
    (["log.csv", "--where=false"], "No event meets"),
    pytest.param(
        ["log.csv", "--device=cuda"],
        "--device cpu",
        marks=pytest.mark.skipif(torch.cuda.is_available(), reason="There is a GPU."),
    ),
]


@pytest.mark.parametrize(("arguments", "message"), MISTAKES)
def test_a_mistake_exits_with_2_stores_nothing_and_shows_in_status(
    cli, workspace, team_prefect, tmp_path, arguments, message
):
    write_part(tmp_path / "log.csv", 1)
    (tmp_path / "times.csv").write_text("user,item,time\na,x,yesterday\nb,y,today\n")
    before = contents(workspace.path)
    assert message in cli("run", *arguments, "--workspace", workspace.path, code=2)
    changed = {path for path, _ in contents(workspace.path).items() ^ before.items()}
    attempt = cli("status", "--workspace", workspace.path, "--json")["last_attempt"]
    assert (
        changed == {workspace.attempt_file}
        and attempt["outcome"] == "refused"
        and message in attempt["message"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"), [(["short.csv"], "too short to split"), ([], "Name a log")]
)
def test_a_refused_first_run_makes_no_workspace(cli, team_prefect, tmp_path, arguments, message):
    (tmp_path / "short.csv").write_text(SHORT)
    assert message in cli("run", *arguments, "--workspace=a/b", code=2)
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    "command", ["recommend", "status", "report", "serve", "ui", "promote 1", "forget a", "sql 1", "repair"]
)
def test_without_a_workspace_a_command_says_how_to_make_one(cli, tmp_path, command):
    assert "tidegraph run LOG" in cli(*command.split(), code=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "when", ["", "--cron=nightly", "--every=0", "--every=1h --cron=@daily", "--every=1h --zone=Mars"]
)
def test_a_bad_schedule_is_refused(cli, when):
    assert "--every 6h" in cli("schedule", "log.csv", *when.split(), code=2)


def test_help_loads_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tidegraph", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in imports.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"torch", "prefect", "mlflow", "numpy", "duckdb", "pydantic"}


def test_ingest_adds_replaces_and_undoes(cli, tmp_path):
    first, second = (write_part(tmp_path / f"{part}.csv", part) for part in (0, 1))
    assert set(cli("ingest", first, "--json")) == {"events", "nodes", "added", "duplicates", "rejected"}
    assert cli("ingest", second, "--json")["events"] == FIRST_EVENTS + LATER_EVENTS
    lines = Path(second).read_text().splitlines()
    Path("corrected.csv").write_text("\n".join([*lines[:2], lines[-1]]))
    assert cli("ingest", "corrected.csv", "--replace", "--json")["events"] == FIRST_EVENTS + 2
    assert cli("ingest", "--undo", "--json")["events"] == FIRST_EVENTS + LATER_EVENTS
    assert cli("status", "--json")["champion"] is None
    assert cli("sql", "SELECT count(*) AS n FROM recommendations") == "n\n0\n"


def test_paths_in_a_config_file_count_from_it_and_flags_override_it(cli, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/log.csv").write_text("a,b,c,time\nx,y,z,2024-01-01\n")
    settings = (
        'logs = ["log.csv"]\nworkspace = "w"\nsource = "a"\ntarget = "b"\ngraph = "directed"\nepochs = 2'
    )
    (tmp_path / "project/my.toml").write_text(settings)
    cli("ingest", "--config=project/my.toml", "--target=c")
    assert cli("sql", "SELECT source, target FROM events", "--workspace=project/w") == "source,target\nx,z\n"


def test_example_init_and_ingest_follow_each_other_and_overwrite_nothing(cli):
    cli("example", "--events=300")
    cli("example", "--events=300")
    assert "holds something else" in cli("example", "--events=400", code=2)
    cli("init", "example.csv")
    assert "exists already" in cli("init", "example.csv", code=2)
    assert cli("ingest", "--json")["events"] == 300


def test_recommend_reads_the_table_and_asks_the_model_for_the_rest(cli, first_run):
    def lists(*arguments):
        found = cli("recommend", "--workspace", first_run.workspace.path, "--json", *arguments)[
            "recommendations"
        ]
        return [(row["source"], row["rank"], row["target"], row["reason"]) for row in found]

    asked = [f"--for={user}" for user in ODD_USERS]
    published = lists(*asked, "-k", 3)
    assert [row[:2] for row in published] == [(user, rank) for user in ODD_USERS for rank in (1, 2, 3)]
    assert [row for row in lists(*asked, "-k", 12) if row[1] <= 3] == published
    assert len(lists("--for=newcomer")) == 10


def test_exports_keep_ids_as_text(cli, first_run):
    place = ["--workspace", first_run.workspace.path]
    for name in ("all.csv", "all.parquet"):
        cli("recommend", "--output", name, *place)
    sources = {source for (source,) in rows(first_run.workspace, "SELECT source FROM events")}
    assert set(pq.read_table("all.parquet")["source"].to_pylist()) == sources
    with Path("all.csv").open(newline="") as file:
        assert {row["source"] for row in csv.DictReader(file)} == sources - {"=1+1"} | {"'=1+1"}
    assert cli("sql", "SELECT '=1+1' AS a, -1 AS b, '-2' AS c", "--exact", *place) == "a,b,c\n=1+1,-1,-2\n"
    assert "no_such_view" in cli("sql", "FROM no_such_view", *place, code=2)


@given(st.text("=+-@\t\r\n '\",1a(", min_size=1, max_size=6))
def test_no_csv_cell_is_a_formula_and_none_loses_its_text(text):
    with connect() as connection, redirect_stdout(io.StringIO()) as printed:
        show_rows(connection.sql("SELECT $1 AS id", params=[text]), "rows", None, as_json=False, exact=False)
    _, [cell] = csv.reader(io.StringIO(printed.getvalue(), newline=""))
    assert cell in (text, f"'{text}")
    assert not cell.strip().startswith(tuple("=+-@")) or re.fullmatch(r"[+-]1+(,1+)?", cell)


def test_status_and_report_describe_the_run(cli, workspace, first_run):
    place = ["--workspace", workspace.path]
    status = cli("status", "--json", *place)
    assert (status["champion"], status["events"]) == (1, FIRST_EVENTS) and status["age_seconds"] > 0
    assert status["last_attempt"]["outcome"] == "succeeded" and status["release_age_seconds"] > 0
    assert "tidegraph version 1" in cli("status", *place)
    pages = contents(workspace.reports)
    shutil.rmtree(workspace.reports)
    cli("report", *place)
    assert contents(workspace.reports) == pages and len(pages) == 2
    assert "no run" in cli("report", "0" * 32, *place, code=2)
